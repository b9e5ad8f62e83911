package simulator_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/settle-k8s/settle/internal/server/endpoint"
)

// compareWebhooks has both servers call the same webhooks, the real one over TLS, and makes random requests.
func compareWebhooks(t *testing.T, real *rest.Config) {
	mux := http.NewServeMux()
	for path, handler := range testWebhooks() {
		mux.Handle(path, handler)
	}
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	twin := startTwin(t).Config()
	t.Cleanup(endpoint.HostOf(twin).ServeWebhooks(t.Context(), testWebhooks()))

	gizmos := subjects()[0]
	gizmos.kind, gizmos.plural, gizmos.selector = "Gizmo", "gizmos", ""
	for _, cfg := range []*rest.Config{real, twin} {
		installWebhooks(newPlayer(t, cfg, dice{}, "default"), server)
	}
	for seed := *firstSeed; seed < *firstSeed+max(1, *seedCount/5); seed++ {
		ns := fmt.Sprint("webhooks-", seed)
		if difference := firstDifference(playOn(t, real, gizmos, ns, seed), playOn(t, twin, gizmos, ns, seed)); difference != "" {
			t.Errorf("seed %d: %s", seed, difference)
		}
	}
}

func installWebhooks(p *player, server *httptest.Server) {
	const crds, configurations = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "/apis/admissionregistration.k8s.io/v1/"
	client := func(path string) object {
		return object{"url": server.URL + path, "caBundle": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	}
	spec := field(p.send(http.MethodGet, crds+"/widgets.example.com", nil, "", nil).reply, "spec")
	spec["names"] = object{"kind": "Gizmo", "plural": "gizmos"}
	spec["conversion"] = object{"strategy": "Webhook", "webhook": object{"conversionReviewVersions": []string{"v1"}, "clientConfig": client("/convert")}}
	p.create(crds, object{"metadata": object{"name": "gizmos.example.com"}, "spec": spec})

	hook := func(path, version string, resources ...string) object {
		return object{
			"name": path[1:] + ".example.com", "clientConfig": client(path), "sideEffects": "None", "admissionReviewVersions": []string{"v1"},
			"rules": []object{{"operations": []string{"*"}, "apiGroups": []string{"example.com"}, "apiVersions": []string{version}, "resources": resources}},
		}
	}
	selective, broken := hook("/mutate", "v2", "gizmos"), hook("/broken", "*", "gizmos/*")
	selective["objectSelector"], broken["failurePolicy"] = object{"matchLabels": object{"zone": "a"}}, "Ignore"
	p.create(configurations+"mutatingwebhookconfigurations", object{"metadata": object{"name": "gizmos"}, "webhooks": []object{broken, selective}})
	p.create(configurations+"validatingwebhookconfigurations", object{"metadata": object{"name": "gizmos"}, "webhooks": []object{hook("/validate", "v1", "gizmos", "gizmos/status", "gizmos/scale")}})

	p.plural = "gizmos"
	eventually(p.t, func() string { // the real server learns of each through a watch
		probe := func(spec object) object {
			body := object{"apiVersion": "example.com/v1", "kind": "Gizmo", "metadata": object{"name": "probe", "labels": object{"zone": "a"}}, "spec": spec}
			resp := p.open(http.MethodPost, p.path("example.com/v1"), url.Values{"dryRun": {"All"}}, "", body)
			defer resp.Body.Close()
			var reply object
			_ = json.NewDecoder(resp.Body).Decode(&reply) // a path that is not yet served answers in plain text
			return reply
		}
		if allowed, denied := probe(object{}), probe(object{"replicas": 3}); text(allowed, "metadata", "annotations", "seen") == "" || text(denied, "reason") != "Three" {
			return fmt.Sprint("the webhooks are not in force: ", allowed, denied)
		}
		return ""
	})
}

func testWebhooks() map[string]http.Handler {
	answering := func(answer func(request object) object) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			var review object
			if json.NewDecoder(req.Body).Decode(&review) != nil {
				return
			}
			response := answer(field(review, "request"))
			response["uid"] = text(review, "request", "uid")
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(object{"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
		})
	}
	return map[string]http.Handler{
		"/broken": http.NotFoundHandler(),
		"/convert": answering(func(request object) object {
			for _, item := range items(request, "objects") { // red in one version is green in the other
				obj := item.(object)
				if swapped := map[string]string{"red": "green", "green": "red"}[text(obj, "spec", "colour")]; swapped != "" {
					field(obj, "spec")["colour"] = swapped
				}
				obj["apiVersion"] = request["desiredAPIVersion"]
			}
			return object{"result": object{"status": "Success"}, "convertedObjects": request["objects"]}
		}),
		"/mutate": answering(func(request object) object {
			if request["operation"] == "DELETE" {
				return object{"allowed": true}
			}
			seen := fmt.Sprintln(request["operation"], request["name"], request["kind"], request["requestResource"], text(request, "object", "spec", "colour"))
			patch := []object{{"op": "add", "path": "/metadata/annotations", "value": object{"seen": seen}}}
			return object{"allowed": true, "patchType": "JSONPatch", "patch": []byte(encode(patch))}
		}),
		"/validate": answering(func(request object) object {
			switch {
			case field(field(request, "object"), "spec")["replicas"] == 3.0:
				return object{"allowed": false, "status": object{"code": http.StatusForbidden, "reason": "Three"}}
			case request["operation"] == "DELETE" && text(request, "oldObject", "spec", "colour") == "blue", text(request, "object", "status", "phase") == "Down":
				return object{"allowed": false}
			}
			return object{"allowed": true}
		}),
	}
}
