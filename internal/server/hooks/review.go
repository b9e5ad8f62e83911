package hooks

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// bodyTimeout is the longest that an API server waits for a webhook.
const bodyTimeout = 30 * time.Second

// A review is the envelope of admission and conversion alike.
type review[Request, Response any] struct {
	metav1.TypeMeta
	Request  *Request  `json:"request,omitempty"`
	Response *Response `json:"response,omitempty"`
}

// reviewer returns a handler that refuses anything but a review of one type and
// of at most limit bytes. Its refusals never quote the body, which may hold a Secret.
func reviewer[Request, Response any](of metav1.TypeMeta, limit int64, answer func(*http.Request, *Request) *Response) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		refuse := func(code int, format string, args ...any) {
			w.Header().Set("Connection", "close") // or the server would first read the rest
			http.Error(w, fmt.Sprintf(format, args...), code)
		}
		if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != runtime.ContentTypeJSON {
			refuse(http.StatusUnsupportedMediaType, "send the review as %s", runtime.ContentTypeJSON)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // fails only without a connection
		var in review[Request, Response]
		var err error = &http.MaxBytesError{}
		if r.ContentLength <= limit {
			err = json.NewDecoder(http.MaxBytesReader(w, r.Body, limit)).Decode(&in)
		}
		switch _, oversized := errors.AsType[*http.MaxBytesError](err); {
		case oversized:
			refuse(http.StatusRequestEntityTooLarge, "the review is over the limit of %d MiB", limit>>20)
		case err != nil || in.TypeMeta != of || in.Request == nil:
			refuse(http.StatusBadRequest, "the body is no %s of %s with a request; list v1 first among the webhook's review versions", of.Kind, of.APIVersion)
		default:
			w.Header().Set("Content-Type", runtime.ContentTypeJSON)
			// An error means that the API server has stopped waiting.
			_ = json.NewEncoder(w).Encode(review[Request, Response]{TypeMeta: of, Response: answer(r, in.Request)})
		}
	}
}
