package wire

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// maxQuotedBytes is how much of a plain-text error goes into a message.
const maxQuotedBytes = 1024

// parseReply tells a Status from an object. The Object aliases body.
func parseReply(encoding Encoding, body []byte) (Object, *metav1.Status, error) {
	obj := Object{Encoding: encoding, Data: body}
	var isStatus bool
	var err error
	if encoding == Protobuf {
		var typeMeta []byte
		typeMeta, obj.Data, err = openEnvelope(body)
		isStatus = isProtobufStatus(typeMeta)
	} else {
		isStatus, err = isJSONStatus(body)
	}
	if err != nil {
		return Object{}, nil, err
	}
	if !isStatus {
		return obj, nil, nil
	}
	status := &metav1.Status{}
	return Object{}, status, unmarshalMessage(obj, status)
}

// unmarshalMessage decodes one of the protocol's own small messages.
func unmarshalMessage(obj Object, into interface{ Unmarshal([]byte) error }) error {
	if obj.Encoding == Protobuf {
		return into.Unmarshal(obj.Data)
	}
	return utiljson.Unmarshal(obj.Data, into)
}

// refusal turns a response that is not a 2xx into an error, whether or not its
// body is a Status: a proxy's is not, nor is the 404 for an unknown resource.
func (r *response) refusal(call call) *apierrors.StatusError {
	body, _ := r.readAll() // without a body, the status code still says enough
	encoding, _ := replyEncoding(r.header)
	var refusal *apierrors.StatusError
	if _, status, err := parseReply(encoding, body); err == nil && status != nil {
		status.Code = cmp.Or(status.Code, int32(r.code))
		refusal = &apierrors.StatusError{ErrStatus: *status}
	} else {
		text := "unknown"
		if strings.HasPrefix(r.header.Get("Content-Type"), "text/") {
			text = strings.ToValidUTF8(strings.TrimSpace(string(body[:min(len(body), maxQuotedBytes)])), "")
		}
		refusal = apierrors.NewGenericServerResponse(r.code, call.method, call.resource, call.name, text, 0, true)
	}
	if seconds, err := strconv.ParseInt(r.header.Get("Retry-After"), 10, 64); err == nil && seconds > 0 {
		if refusal.ErrStatus.Details == nil {
			refusal.ErrStatus.Details = &metav1.StatusDetails{}
		}
		refusal.ErrStatus.Details.RetryAfterSeconds = int32(min(seconds, math.MaxInt32))
	}
	return refusal
}
