package wire

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultPageSize bounds the server's memory. Ours does not depend on it.
const DefaultPageSize = 500

// A Selection is the objects that a list or a watch covers.
type Selection struct {
	Resource       Resource
	Namespace      string // empty: all. Ignored for a cluster-scoped resource.
	Labels, Fields string // selectors
	Format         Format

	// FailFast leaves it to the caller to wait out a Retry-After on a list's first page.
	FailFast bool
	PageSize int // of a list; if zero, the default
}

// callOver returns a GET of the selection. as is asMetadata or asMetadataList.
func (c *Client) callOver(s Selection, as string) (call, error) {
	query := url.Values{}
	if s.Labels != "" {
		query.Set("labelSelector", s.Labels)
	}
	if s.Fields != "" {
		query.Set("fieldSelector", s.Fields)
	}
	path, err := s.Resource.path(s.Namespace, "", "")
	return call{method: http.MethodGet, path: path, query: query, accept: c.accept(s.Format, as), resource: s.Resource.GroupResource()}, err
}

// List calls each for every object of one consistent snapshot, as it arrives,
// and returns the snapshot's resourceVersion. An Object's Data is valid only
// during the call. An error from each ends the list and is returned as it is.
//
// If the snapshot expires between pages, the error satisfies [IsExpired] and
// the caller must start again. A server that stalls is given up on.
func (c *Client) List(ctx context.Context, s Selection, each func(Object) error) (resourceVersion string, err error) {
	call, err := c.callOver(s, asMetadataList)
	if err != nil {
		return "", err
	}
	call.query.Set("limit", strconv.Itoa(cmp.Or(s.PageSize, DefaultPageSize)))
	call.noRetry = s.FailFast
	var buf []byte
	for {
		page, err := c.readPage(ctx, call, &buf, each)
		if err != nil {
			return "", err
		}
		if resourceVersion == "" {
			resourceVersion = page.ResourceVersion
		}
		if page.Continue == "" {
			return resourceVersion, nil
		}
		if page.Continue == call.query.Get("continue") {
			return "", &replyError{server: &c.base, err: errors.New("a page of the list names itself as the next")}
		}
		call.query.Set("continue", page.Continue)
		call.noRetry = false
	}
}

// Version returns the resourceVersion at which the server stands for a
// selection, from a consistent list of one object's metadata. Watches wait for
// it, so like them it is neither throttled nor retried.
func (c *Client) Version(ctx context.Context, s Selection) (string, error) {
	// Labels would make the server search for a match. Fields stay: RBAC may allow only one name.
	s.Labels, s.Format = "", Format{Protobuf: true, MetadataOnly: true}
	call, err := c.callOver(s, asMetadataList)
	if err != nil {
		return "", err
	}
	call.query.Set("limit", "1")
	call.unthrottled, call.noRetry = true, true
	page, err := c.readPage(ctx, call, new([]byte), func(Object) error { return nil })
	if err != nil {
		return "", err
	}
	return page.ResourceVersion, nil
}

// readPage streams one page through *buf, which it keeps for the next.
func (c *Client) readPage(ctx context.Context, call call, buf *[]byte, each func(Object) error) (metav1.ListMeta, error) {
	call.stallLimit = stallLimit
	resp, err := c.send(ctx, call)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer resp.close()
	encoding, err := replyEncoding(resp.header)
	if err != nil {
		return metav1.ListMeta{}, resp.unreadable(err)
	}
	read := readJSONList
	if encoding == Protobuf {
		read = readProtobufList
	}
	w := window{src: resp, buf: (*buf)[:0]}
	var callerErr error
	page, err := read(&w, func(obj Object) error {
		callerErr = each(obj)
		return callerErr
	})
	*buf = w.buf
	switch {
	case callerErr != nil:
		return page, callerErr
	case err != nil:
		return page, resp.unreadable(err)
	}
	// An HTTP/1 connection is reused only once its body has been read to the end.
	_, _ = io.CopyN(io.Discard, resp, minWindowBytes)
	return page, nil
}
