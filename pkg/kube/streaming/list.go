// Package streaming decodes a list of custom resources while the API server is still encoding it. client-go's decoder
// waits for the whole response, and then scans it several times.
package streaming

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-sh/berth/pkg/kube/clientset/versioned/scheme"
)

// List sends request with options, and returns the decoded list. Its items have no managedFields. unmarshalers can skip
// further fields; see SkipValues.
func List[ObjectList any](
	ctx context.Context, request *rest.Request, options metav1.ListOptions, unmarshalers ...*json.Unmarshalers,
) (*ObjectList, error) {
	body, err := request.VersionedParams(&options, scheme.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close() //nolint:errcheck // The body is only read.

	list := new(ObjectList)
	err = json.UnmarshalRead(body, list,
		json.WithUnmarshalers(json.JoinUnmarshalers(
			SkipValues[[]metav1.ManagedFieldsEntry](),
			json.UnmarshalFromFunc(unmarshalTime),
			json.JoinUnmarshalers(unmarshalers...),
		)),
		// The API server encodes maps, so it sends no duplicate name, and the check is expensive.
		jsontext.AllowDuplicateNames(true),
	)
	if err != nil {
		return nil, fmt.Errorf("decoding the response: %w", err)
	}
	return list, nil
}

// SkipValues returns an unmarshaler that leaves every field of type T empty.
func SkipValues[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error { return decoder.SkipValue() })
}

// unmarshalTime is metav1.Time's UnmarshalJSON, without the second decoder that that method creates for each value.
func unmarshalTime(decoder *jsontext.Decoder, value *metav1.Time) error {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	value.Time = parsed.Local()
	return err
}
