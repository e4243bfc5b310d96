package usage

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
)

// The names of a namespace's NamespaceUsages.
const (
	currentNamePrefix = "current-"
	pastDaysName      = "history"
	todayName         = "history-today"
)

const (
	// annotationDigest has a digest of a NamespaceUsage's content, so that only the metadata needs to be cached.
	annotationDigest = v1alpha1.Prefix + "digest"
	// maxPageEntries bounds the list entries of one current-N object, and so its size.
	maxPageEntries = 1000

	// The limits on writes, over all namespaces. A write takes one token, and one more for each bytesPerToken of its size.
	currentWritesPerSecond = 2
	historyWritesPerSecond = 1
	writeBurst             = 50
	bytesPerToken          = 64 << 10
)

// publisher writes the NamespaceUsages. syncCurrent and syncHistory may run concurrently with each other.
type publisher struct {
	// cachedClient reads only the metadata of NamespaceUsages.
	cachedClient client.Client
	apiReader    client.Reader
	meter        *eventMeter

	currentLimiter *rate.Limiter
	historyLimiter *rate.Limiter
	// pastDaysEnd is the first day that the objects named pastDaysName should not have.
	pastDaysEnd time.Time
	// outdatedNamespaces has the namespaces to which the days before pastDaysEnd have yet to be copied.
	outdatedNamespaces sets.Set[string]
}

func newPublisher(cachedClient client.Client, apiReader client.Reader, meter *eventMeter) *publisher {
	return &publisher{
		cachedClient:   cachedClient,
		apiReader:      apiReader,
		meter:          meter,
		currentLimiter: rate.NewLimiter(currentWritesPerSecond, writeBurst),
		historyLimiter: rate.NewLimiter(historyWritesPerSecond, writeBurst),
	}
}

// syncCurrent copies the current measurements to each namespace whose copy differs.
func (p *publisher) syncCurrent(ctx context.Context) error {
	var errs []error
	for namespace := range p.meter.listNamespaces() {
		errs = append(errs, p.syncCurrentPages(ctx, namespace))
	}
	return errors.Join(errs...)
}

func (p *publisher) syncCurrentPages(ctx context.Context, namespace string) error {
	stored, err := p.listStored(ctx, namespace)
	if err != nil {
		return err
	}
	for index, page := range splitIntoPages(p.meter.listTenantUsage(namespace)) {
		desired := &v1alpha1.NamespaceUsage{Namespace: namespace, Name: currentNamePrefix + strconv.Itoa(index), Tenants: page}
		if err := p.writeIfChanged(ctx, p.currentLimiter, desired, stored[desired.Name]); err != nil {
			return err
		}
		delete(stored, desired.Name)
	}
	for name, unused := range stored {
		if strings.HasPrefix(name, currentNamePrefix) {
			if err := p.deleteStored(ctx, p.currentLimiter, unused); err != nil {
				return err
			}
		}
	}
	return nil
}

func splitIntoPages(usages []v1alpha1.TenantUsage) [][]v1alpha1.TenantUsage {
	var pages [][]v1alpha1.TenantUsage
	pageEntryCount := 0
	for _, usage := range usages {
		entryCount := 1 + len(usage.Containers) + len(usage.Idle)
		if len(pages) == 0 || pageEntryCount+entryCount > maxPageEntries {
			pages = append(pages, nil)
			pageEntryCount = 0
		}
		pages[len(pages)-1] = append(pages[len(pages)-1], usage)
		pageEntryCount += entryCount
	}
	return pages
}

// syncHistory copies the records to the namespaces that have usage in them. recordedThrough is the time up to which the
// records are written. The days before it do not change any more, so they are copied only once a day.
func (p *publisher) syncHistory(ctx context.Context, recordedThrough time.Time) error {
	if recordedThrough.IsZero() {
		return nil
	}
	today := accounting.TruncateToDay(recordedThrough)
	namespaces := p.meter.listNamespaces()
	if !p.pastDaysEnd.Equal(today) {
		p.pastDaysEnd = today
		p.outdatedNamespaces = namespaces
	}
	// A retry covers only the namespaces that have failed, so that one of them does not cause every shard to be read again.
	p.outdatedNamespaces = p.outdatedNamespaces.Intersection(namespaces)
	copiedNamespaces, pastDaysErr := p.copyDays(ctx, p.outdatedNamespaces, pastDaysName, time.Time{}, today.Add(-accounting.Day))
	p.outdatedNamespaces.Delete(copiedNamespaces...)
	_, todayErr := p.copyDays(ctx, namespaces, todayName, today, today)
	return errors.Join(pastDaysErr, todayErr)
}

// copyDays copies the records from the day of first to that of last to the NamespaceUsages with the given name in
// namespaces. It returns the namespaces for which that has succeeded, even with an error.
func (p *publisher) copyDays(
	ctx context.Context, namespaces sets.Set[string], name string, first, last time.Time,
) (copiedNamespaces []string, err error) {
	if namespaces.Len() == 0 {
		return nil, nil
	}
	// The heads are read first, so that their observed ranges include no period that another shard lacks.
	heads, err := listRecords(ctx, p.apiReader, first, last, accounting.HeadShard)
	if err != nil {
		return nil, err
	}
	var errs []error
	for shard := range accounting.ShardCount {
		var records []v1alpha1.GPUUsageRecord
		for namespace := range namespaces {
			if accounting.ComputeShard(namespace) != shard {
				continue
			}
			if records == nil {
				if records, err = listRecords(ctx, p.apiReader, first, last, shard); err != nil {
					return copiedNamespaces, err
				}
			}
			// The rate limit can make this loop take minutes, in which the namespace may have been created again.
			identity, isActive := p.meter.findNamespace(namespace)
			if !isActive {
				continue
			}
			days := accounting.ExtractNamespaceDays(heads, records, namespace, identity)
			if err := p.syncDays(ctx, &v1alpha1.NamespaceUsage{Namespace: namespace, Name: name, Days: days}); err != nil {
				errs = append(errs, err)
			} else {
				copiedNamespaces = append(copiedNamespaces, namespace)
			}
		}
	}
	return copiedNamespaces, errors.Join(errs...)
}

// syncDays writes desired, or deletes it if the namespace has no usage in its days. A namespace that has usage on a past
// day also gets the current day, whose observed ranges distinguish no usage from unknown usage.
func (p *publisher) syncDays(ctx context.Context, desired *v1alpha1.NamespaceUsage) error {
	stored, err := p.listStored(ctx, desired.Namespace)
	if err != nil {
		return err
	}
	hasUsage := slices.ContainsFunc(desired.Days, func(day v1alpha1.DailyUsage) bool { return len(day.Entries) > 0 })
	isTodayNeeded := desired.Name == todayName && stored[pastDaysName] != nil
	switch {
	case hasUsage || isTodayNeeded:
		return p.writeIfChanged(ctx, p.historyLimiter, desired, stored[desired.Name])
	case stored[desired.Name] != nil:
		return p.deleteStored(ctx, p.historyLimiter, stored[desired.Name])
	default:
		return nil
	}
}

// listStored returns the cached metadata of a namespace's NamespaceUsages, by name.
func (p *publisher) listStored(ctx context.Context, namespace string) (map[string]*metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "NamespaceUsageList"}
	if err := p.cachedClient.List(ctx, list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing the NamespaceUsages of namespace %s: %w", namespace, err)
	}
	stored := map[string]*metav1.PartialObjectMetadata{}
	for index := range list.Items {
		stored[list.Items[index].Name] = &list.Items[index]
	}
	return stored, nil
}

// writeIfChanged creates desired if stored is nil, and otherwise updates it unless its content is the same.
func (p *publisher) writeIfChanged(
	ctx context.Context, limiter *rate.Limiter, desired *v1alpha1.NamespaceUsage, stored *metav1.PartialObjectMetadata,
) error {
	key := client.ObjectKeyFromObject(desired)
	encoded, err := json.Marshal(desired)
	if err != nil {
		return fmt.Errorf("encoding NamespaceUsage %s: %w", key, err)
	}
	sum := sha256.Sum256(encoded)
	digest := hex.EncodeToString(sum[:])
	if stored != nil && stored.Annotations[annotationDigest] == digest {
		return nil
	}
	if err := limiter.WaitN(ctx, min(writeBurst, 1+len(encoded)/bytesPerToken)); err != nil {
		return fmt.Errorf("waiting to write NamespaceUsage %s: %w", key, err)
	}

	desired.Annotations = map[string]string{annotationDigest: digest}
	if stored == nil {
		err = p.cachedClient.Create(ctx, desired)
	} else {
		desired.ResourceVersion = stored.ResourceVersion
		err = p.cachedClient.Update(ctx, desired)
	}
	if err != nil && !isCausedByStaleCache(err) {
		return fmt.Errorf("writing NamespaceUsage %s: %w", key, err)
	}
	return nil
}

func (p *publisher) deleteStored(ctx context.Context, limiter *rate.Limiter, stored *metav1.PartialObjectMetadata) error {
	key := client.ObjectKeyFromObject(stored)
	if err := limiter.Wait(ctx); err != nil {
		return fmt.Errorf("waiting to delete NamespaceUsage %s: %w", key, err)
	}
	err := p.cachedClient.Delete(ctx, &v1alpha1.NamespaceUsage{Namespace: key.Namespace, Name: key.Name})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting NamespaceUsage %s: %w", key, err)
	}
	return nil
}

// isCausedByStaleCache reports whether a write failed because of a change that the next sync will see.
func isCausedByStaleCache(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
