// Package records stands for a cloud's API: a small HTTP service that chooses
// its own IDs, and a client for it. It knows nothing of Kubernetes.
package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// ErrRejected means that the service will never accept the value.
var ErrRejected = errors.New("the service rejected the value")

// A Record is what the service keeps.
type Record struct {
	ID       string `json:"id"`
	Key      string `json:"key"` // the creator's idempotency key
	Value    string `json:"value"`
	Revision int64  `json:"revision"`
}

// A Client calls the service. Each call ends when its context does.
type Client struct {
	// HTTP sends the requests. NewClient sets it to http.DefaultClient.
	HTTP *http.Client

	base *url.URL
}

// NewClient returns a client for the service at serviceURL.
func NewClient(serviceURL string) (*Client, error) {
	base, err := url.Parse(serviceURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the service needs an http or https URL, such as http://127.0.0.1:8053")
	}
	return &Client{HTTP: http.DefaultClient, base: base}, nil
}

// Find returns the record that was created with key, or nil if the service says that there is none.
func (c *Client) Find(ctx context.Context, key string) (*Record, error) {
	target := c.base.JoinPath("records")
	target.RawQuery = url.Values{"key": {key}}.Encode()
	var found []Record
	if err := c.call(ctx, http.MethodGet, target, nil, &found); err != nil || len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Create makes a record, or returns the one that was made with key already.
func (c *Client) Create(ctx context.Context, key, value string) (record *Record, err error) {
	err = c.call(ctx, http.MethodPost, c.base.JoinPath("records"), &Record{Key: key, Value: value}, &record)
	return record, err
}

// Update sets a record's value.
func (c *Client) Update(ctx context.Context, id, value string) (record *Record, err error) {
	err = c.call(ctx, http.MethodPut, c.base.JoinPath("records", url.PathEscape(id)), &Record{Value: value}, &record)
	return record, err
}

// Delete removes a record, if it exists.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodDelete, c.base.JoinPath("records", url.PathEscape(id)), nil, nil)
}

func (c *Client) call(ctx context.Context, method string, target *url.URL, send *Record, reply any) error {
	var body bytes.Buffer
	if send != nil {
		if err := json.NewEncoder(&body).Encode(send); err != nil {
			return err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, target.String(), &body)
	if err != nil {
		return err
	}
	resp, err := c.HTTP.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode == http.StatusUnprocessableEntity:
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 1024)) // the status says enough without it
		return fmt.Errorf("%w: %s", ErrRejected, bytes.TrimSpace(why))
	case resp.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("the record service answered a %s with %s", method, resp.Status)
	case reply == nil:
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(reply)
}
