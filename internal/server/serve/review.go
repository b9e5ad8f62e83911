package serve

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/settle-k8s/settle/internal/cluster/wire"
)

const (
	reviewTimeout   = 10 * time.Second
	allowedFor      = time.Minute
	refusedFor      = 5 * time.Second
	rememberedCodes = 1024
)

// Reviewed lets a request through only if the API server knows its bearer token
// and allows that user to get path. Answers are remembered briefly.
func Reviewed(client *wire.Client, log *slog.Logger, path string, next http.Handler) http.Handler {
	codes := cache.NewLRUExpireCache(rememberedCodes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || token == "" {
			http.Error(w, "send a bearer token", http.StatusUnauthorized)
			return
		}
		id := sha256.Sum256([]byte(token))
		remembered, _ := codes.Get(id)
		code, ok := remembered.(int)
		if !ok {
			var err error
			if code, err = review(r.Context(), client, token, path); err != nil {
				log.Error("Cannot review a request; the operator needs to create tokenreviews and subjectaccessreviews", "path", path, "error", strings.ReplaceAll(err.Error(), token, "[token]"))
				http.Error(w, "cannot review the token; see the operator's log", http.StatusInternalServerError)
				return
			}
			lifetime := refusedFor
			if code == http.StatusOK {
				lifetime = allowedFor
			}
			codes.Add(id, code, lifetime)
		}
		switch code {
		case http.StatusOK:
			next.ServeHTTP(w, r)
		case http.StatusForbidden:
			http.Error(w, "this user needs a ClusterRole that allows get on the nonResourceURL "+path, code)
		default:
			http.Error(w, "the API server does not accept this token", code)
		}
	})
}

// review returns the HTTP code that a request with token deserves.
func review(ctx context.Context, client *wire.Client, token, path string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	who := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := ask(ctx, client, authenticationv1.SchemeGroupVersion.WithKind("TokenReview"), who); err != nil || !who.Status.Authenticated {
		return http.StatusUnauthorized, err
	}
	user := who.Status.User
	access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: path, Verb: "get"},
	}}
	for key, values := range user.Extra {
		access.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := ask(ctx, client, authorizationv1.SchemeGroupVersion.WithKind("SubjectAccessReview"), access); err != nil || !access.Status.Allowed {
		return http.StatusForbidden, err
	}
	return http.StatusOK, nil
}

// ask sends a review and fills in the answer.
func ask(ctx context.Context, client *wire.Client, kind schema.GroupVersionKind, review runtime.Object) error {
	review.GetObjectKind().SetGroupVersionKind(kind)
	body, err := json.Marshal(review)
	if err != nil {
		return err
	}
	resource := wire.Resource{Kind: kind, Plural: strings.ToLower(kind.Kind) + "s"}
	reply, err := client.Do(ctx, wire.Request{Method: http.MethodPost, Resource: resource, ContentType: runtime.ContentTypeJSON, Body: body})
	if err != nil {
		return err
	}
	return reply.Object.Decode(kind, review)
}
