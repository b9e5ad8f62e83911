package simulator

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle-k8s/settle/internal/sim/simulator/registry"
)

const (
	bookmarkInterval = time.Minute
	watchTimeout     = 30 * time.Minute
)

func (x *exchange) watch(opts *internalversion.ListOptions) error {
	asked := opts.SendInitialEvents
	initial := *cmp.Or(asked, new(opts.ResourceVersion == "" || opts.ResourceVersion == "0"))
	source, err := x.registry.Watch(x.selection(opts), opts.ResourceVersion, initial)
	if apierrors.IsResourceExpired(err) || apierrors.IsTimeout(err) { // these come within the stream
		frame, err := x.format.appendEvent(nil, watch.Error, x.statusOf(err))
		x.send(http.StatusOK, x.watchType(), frame)
		return err
	} else if err != nil {
		return err
	}
	timeout := watchTimeout
	if opts.TimeoutSeconds != nil && *opts.TimeoutSeconds > 0 {
		timeout = time.Duration(*opts.TimeoutSeconds) * time.Second
	}
	body := &watchBody{exchange: x, source: source, timeout: time.After(timeout), bookmarks: opts.AllowWatchBookmarks}
	body.open, body.cancel = context.WithCancel(x.req.Context())
	if body.bookmarks {
		body.bookmarkDue = time.Tick(bookmarkInterval)
	}
	body.collect(asked != nil && initial, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	x.stream(http.StatusOK, x.watchType(), body)
	return nil
}

func (x *exchange) watchType() string {
	if x.format.protobuf {
		return runtime.ContentTypeProtobuf + ";stream=watch"
	}
	return runtime.ContentTypeJSON
}

// A watchBody encodes events as they are read, so it needs no goroutine.
type watchBody struct {
	*exchange
	source               *registry.Watch
	open                 context.Context
	cancel               context.CancelFunc
	timeout, bookmarkDue <-chan time.Time
	bookmarks            bool

	unread []byte
	end    error // follows unread
}

func (b *watchBody) Read(p []byte) (int, error) {
	for len(b.unread) == 0 && b.end == nil {
		select {
		case <-b.source.Ready():
			b.collect(false, nil)
		case <-b.bookmarkDue:
			b.collect(true, nil)
		case <-b.timeout:
			b.collect(true, nil)
			b.end = io.EOF
		case <-b.running.Done():
			b.end = io.EOF
		case <-b.open.Done():
			b.end = cmp.Or(b.req.Context().Err(), http.ErrBodyReadAfterClose)
		}
	}
	if len(b.unread) == 0 {
		b.source.Stop()
		return 0, b.end
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

// collect encodes the pending events, and perhaps a bookmark with the given annotations.
func (b *watchBody) collect(bookmark bool, annotations map[string]string) {
	batch, err := b.source.Take()
	if bookmark && b.bookmarks && batch.Through != "" && err == nil {
		mark := b.kind.New()
		mark.SetResourceVersion(batch.Through)
		mark.SetAnnotations(annotations)
		batch.Events = append(batch.Events, registry.Event{Type: watch.Bookmark, Object: mark})
	}
	for _, event := range batch.Events {
		if b.unread, b.end = b.format.appendEvent(b.unread, event.Type, event.Object); b.end != nil {
			return
		}
	}
	if err != nil {
		b.unread, b.end = b.format.appendEvent(b.unread, watch.Error, b.statusOf(err))
	}
	if err != nil || batch.Last {
		b.end = cmp.Or(b.end, io.EOF)
	}
}

func (b *watchBody) Close() error {
	b.cancel()
	b.source.Stop()
	return nil
}
