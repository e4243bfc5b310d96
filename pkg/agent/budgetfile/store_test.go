package budgetfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestLaterStoreKeepsOtherCards(t *testing.T) {
	hostRoot := t.TempDir()
	key := Key{PodUID: "pod", Container: "main"}
	reclaimed := Card{Name: "b", Budget: 1, Cap: 5, Reclaim: Reclaim{Target: 3, Deadline: time.Unix(1000, 0).UTC()}}
	firstStore := NewStore(hostRoot)
	RequireNoError(t, firstStore.SetCard(key, 1, reclaimed), firstStore.SetCard(key, 1, Card{Name: "a", Budget: 1, Cap: 1}))

	RequireNoError(t, NewStore(hostRoot).SetCard(key, 2, Card{Name: "a", Budget: 2, Cap: 2}))

	expected := Content{Revision: 2, Budget: 3, Cap: 7, Cards: []Card{{Name: "a", Budget: 2, Cap: 2}, reclaimed}}
	agenttest.RequireEqual(t, "content", NewStore(hostRoot).Find(key), expected)
	files, err := os.ReadDir(filepath.Join(hostRoot, key.NodePath()))
	RequireNoError(t, err, CheckValue("the count of files in the mounted directory", len(files), 1))
}

func TestPrepareMountRestoresDeletedFile(t *testing.T) {
	hostRoot := t.TempDir()
	key := Key{PodUID: "pod", Container: "main"}
	store := NewStore(hostRoot)
	RequireNoError(t, CheckValue("PrepareMount before any write", store.PrepareMount(key), false))
	RequireNoError(t, store.SetCard(key, 0, Card{Name: "a", Budget: 1, Cap: 1}), os.RemoveAll(filepath.Join(hostRoot, NodeDir)))

	exists := store.PrepareMount(key)

	RequireNoError(t, CheckValue("PrepareMount", exists, true), CheckValue("the budget", NewStore(hostRoot).Find(key).Budget, 1))
}

func TestRemoveOtherPods(t *testing.T) {
	hostRoot := t.TempDir()
	keptKey := Key{PodUID: "kept", Container: "main"}
	removedKey := Key{PodUID: "removed", Container: "main"}
	card := Card{Name: "a", Budget: 1, Cap: 1}
	store := NewStore(hostRoot)
	RequireNoError(t, store.SetCard(keptKey, 0, card), store.SetCard(removedKey, 0, card))

	RequireNoError(t, store.RemoveOtherPods(func() sets.Set[types.UID] { return sets.New(keptKey.PodUID) }))

	RequireNoError(t,
		CheckValue("the kept budget", NewStore(hostRoot).Find(keptKey).Budget, 1),
		CheckValue("the removed budget", store.Find(removedKey).Budget, 0),
	)
}

func TestKeyMustNotLeaveTheDirectory(t *testing.T) {
	for _, key := range []Key{{PodUID: "..", Container: "main"}, {PodUID: "pod", Container: "a/b"}, {PodUID: "pod"}} {
		err := NewStore(t.TempDir()).SetCard(key, 0, Card{Name: "a", Budget: 1})
		RequireNoError(t, CheckErrorContains(err, "not a valid directory name"))
	}
}
