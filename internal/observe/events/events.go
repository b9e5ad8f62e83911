// Package events sends Kubernetes Events, aggregated and rate-limited by client-go's recorder.
package events

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"github.com/settle-k8s/settle/internal/cluster/wire"
	"github.com/settle-k8s/settle/internal/engine/status"
)

const (
	maxReason  = 128
	maxMessage = 1024
	// One object may have burst Events of one type at once, then one per refill.
	burst       = 25
	refill      = 30 * time.Second
	sendTimeout = 10 * time.Second
)

// A Recorder sends Events in the background, and drops what it cannot keep up with.
type Recorder struct {
	recorder record.EventRecorder
}

// Start returns a recorder that works until ctx ends.
func Start(ctx context.Context, client *wire.Client, source string, log *slog.Logger) *Recorder {
	logger := logr.FromSlogHandler(log.Handler())
	broadcaster := record.NewBroadcaster(
		record.WithContext(logr.NewContext(ctx, logger)),
		record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: burst, QPS: float32(1 / refill.Seconds())}),
	)
	broadcaster.StartRecordingToSink(sink{ctx, client})
	return &Recorder{broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: source}).WithLogger(logger)}
}

// Emit queues an Event about an object. It never blocks. A nil Recorder drops it.
func (r *Recorder) Emit(about corev1.ObjectReference, eventType, reason, message string) {
	if r == nil {
		return
	}
	r.recorder.Event(&about, eventType, status.Cut(reason, maxReason), status.Cut(message, maxMessage))
}

// sink is a record.EventSink, whose methods take no context.
type sink struct {
	ctx    context.Context
	client *wire.Client
}

func (s sink) Create(event *corev1.Event) (*corev1.Event, error) {
	return s.sendWhole(event, wire.Request{Method: http.MethodPost})
}

func (s sink) Update(event *corev1.Event) (*corev1.Event, error) {
	return s.sendWhole(event, wire.Request{Method: http.MethodPut, Name: event.Name})
}

func (s sink) Patch(event *corev1.Event, patch []byte) (*corev1.Event, error) {
	return s.send(event, wire.Request{Method: http.MethodPatch, Name: event.Name, ContentType: string(types.StrategicMergePatchType), Body: patch})
}

func (s sink) sendWhole(event *corev1.Event, req wire.Request) (_ *corev1.Event, err error) {
	if req.Body, err = json.Marshal(event); err != nil {
		return nil, err
	}
	req.ContentType = runtime.ContentTypeJSON
	return s.send(event, req)
}

func (s sink) send(event *corev1.Event, req wire.Request) (*corev1.Event, error) {
	ctx, cancel := context.WithTimeout(s.ctx, sendTimeout)
	defer cancel()
	kind := corev1.SchemeGroupVersion.WithKind("Event")
	req.Resource, req.Namespace, req.Format.Protobuf = wire.Resource{Kind: kind, Plural: "events", Namespaced: true}, event.Namespace, true
	reply, err := s.client.Do(ctx, req)
	if s.ctx.Err() != nil { // shutting down, which is no failure to report
		return event, nil
	}
	if err != nil {
		return nil, err
	}
	stored := &corev1.Event{}
	return stored, reply.Object.Decode(kind, stored)
}
