package wire

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// WatchOptions says where a watch starts and ends.
type WatchOptions struct {
	// After is the resourceVersion to resume from. Empty asks for a streaming
	// list: a consistent snapshot as Added events, a bookmark with EndsList
	// set, and then the changes.
	After string
	// Timeout is when the server should end the watch, in whole seconds. Zero
	// leaves it to the server. Only the context bounds it on this side.
	Timeout time.Duration
	// NoBookmarks asks for none. It needs After: a streaming list would never end.
	NoBookmarks bool
}

// An Event is a change or a bookmark.
type Event struct {
	Type   watch.EventType // never watch.Error
	Object Object          // of a change; Data is valid until the next call of Next

	ResourceVersion string // of a bookmark
	EndsList        bool   // the bookmark ends the snapshot of a streaming list
}

// A Watch is an open stream of events, for one goroutine to read.
type Watch struct {
	resp   *response
	window window
	read   func(*window) (eventType []byte, obj Object, ok bool, err error)
}

// Watch opens a watch. It is neither throttled nor retried.
func (c *Client) Watch(ctx context.Context, s Selection, opts WatchOptions) (*Watch, error) {
	call, err := c.callOver(s, asMetadata)
	if err != nil {
		return nil, err
	}
	call.unthrottled, call.noRetry, call.endless = true, true, true
	call.query.Set("watch", "true")
	call.query.Set("allowWatchBookmarks", strconv.FormatBool(!opts.NoBookmarks))
	if opts.After != "" {
		call.query.Set("resourceVersion", opts.After)
	} else {
		call.query.Set("sendInitialEvents", "true")
		call.query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchNotOlderThan))
	}
	if opts.Timeout > 0 {
		call.query.Set("timeoutSeconds", strconv.Itoa(max(int(opts.Timeout/time.Second), 1)))
	}
	resp, err := c.send(ctx, call)
	if err != nil {
		return nil, err
	}
	encoding, err := replyEncoding(resp.header)
	if err != nil {
		resp.close()
		return nil, resp.unreadable(err)
	}
	return newWatch(resp, encoding), nil
}

func newWatch(resp *response, encoding Encoding) *Watch {
	w := &Watch{resp: resp, window: window{src: resp}, read: readJSONEvent}
	if encoding == Protobuf {
		w.read = readProtobufEvent
	}
	return w
}

// Next waits for an event. Any error ends the watch: [io.EOF] if the stream
// ended between events, one that wraps [io.ErrUnexpectedEOF] if it was cut
// short, and an [*apierrors.StatusError] if the server sent an error.
func (w *Watch) Next() (Event, error) {
	eventType, obj, ok, err := w.read(&w.window)
	if err != nil {
		return Event{}, w.resp.unreadable(err)
	}
	if !ok {
		return Event{}, io.EOF
	}
	switch string(eventType) {
	case string(watch.Added):
		return Event{Type: watch.Added, Object: obj}, nil
	case string(watch.Modified):
		return Event{Type: watch.Modified, Object: obj}, nil
	case string(watch.Deleted):
		return Event{Type: watch.Deleted, Object: obj}, nil
	case string(watch.Bookmark):
		defer w.window.shrink() // a bookmark ends a list, or shows that the watch is quiet
		return w.bookmark(obj)
	case string(watch.Error):
		return Event{}, w.failure(obj)
	}
	return Event{}, w.resp.unreadable(errors.New("an event is of no known type"))
}

// Close ends the watch.
func (w *Watch) Close() { w.resp.close() }

func (w *Watch) bookmark(obj Object) (Event, error) {
	var mark metav1.PartialObjectMetadata
	if err := unmarshalMessage(obj, &mark); err != nil {
		return Event{}, w.resp.unreadable(err)
	}
	if mark.ResourceVersion == "" {
		return Event{}, w.resp.unreadable(errors.New("a bookmark has no resourceVersion"))
	}
	return Event{
		Type:            watch.Bookmark,
		ResourceVersion: mark.ResourceVersion,
		EndsList:        mark.Annotations[metav1.InitialEventsAnnotationKey] == "true",
	}, nil
}

func (w *Watch) failure(obj Object) error {
	var failure apierrors.StatusError
	if err := unmarshalMessage(obj, &failure.ErrStatus); err != nil {
		return w.resp.unreadable(err)
	}
	return &failure
}
