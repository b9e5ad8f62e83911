package simulator_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const (
	requestsPerSeed = 120
	lastName        = "last" // of the object whose event ends each watch
)

// A player makes one seed's requests to one server.
type player struct {
	dice
	subject
	t         *testing.T
	ctx       context.Context
	client    *http.Client
	host      string
	namespace string
	stale     string // a resourceVersion that no object under test has
	log       []exchange
}

type exchange struct {
	request  string
	code     int
	warnings []string
	reply    object
}

// play returns a transcript of replies and events, free of what two servers may differ in.
func play(t *testing.T, cfg *rest.Config, seed uint64) []string {
	all := subjects()
	return playOn(t, cfg, all[seed%uint64(len(all))], fmt.Sprint("requests-", seed), seed)
}

func playOn(t *testing.T, cfg *rest.Config, s subject, namespace string, seed uint64) []string {
	client, err := rest.HTTPClientFor(cfg)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	p := &player{
		dice:      dice{rand.New(rand.NewPCG(seed, 0))},
		subject:   s,
		t:         t,
		ctx:       ctx,
		client:    client,
		host:      cfg.Host,
		namespace: namespace,
	}
	ns := p.send(http.MethodPost, "/api/v1/namespaces", nil, "", object{"metadata": object{"name": p.namespace}})
	p.stale = text(ns.reply, "metadata", "resourceVersion")

	version := p.apiVersions[0]
	watches := []<-chan []object{p.watch(version, ""), p.watch(p.apiVersions[len(p.apiVersions)-1], "tier=gold")}
	for range requestsPerSeed {
		p.step()
	}
	last := object{"apiVersion": version, "kind": p.kind, "metadata": object{"name": lastName, "labels": object{"tier": "gold"}}}
	if p.kind == "Deployment" {
		last["spec"] = p.content(p.dice)["spec"]
	}
	if created := p.send(http.MethodPost, p.path(version), nil, "", last); created.code != http.StatusCreated {
		t.Fatalf("creating the last object: %v", created.reply)
	}
	return transcript(p.log, <-watches[0], <-watches[1])
}

func (p *player) path(apiVersion string, rest ...string) string {
	root := "/apis"
	if apiVersion == "v1" {
		root = "/api"
	}
	return path.Join(root, apiVersion, "namespaces", p.namespace, p.plural, path.Join(rest...))
}

func (p *player) open(method, path string, query url.Values, contentType string, body any) *http.Response {
	var data []byte
	if body != nil {
		data = []byte(encode(body))
	}
	req, err := http.NewRequestWithContext(p.ctx, method, p.host+path+"?"+query.Encode(), bytes.NewReader(data))
	check(p.t, err)
	req.Header.Set("User-Agent", "player/1")
	req.Header.Set("Content-Type", "application/json")
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := p.client.Do(req)
	check(p.t, err)
	return resp
}

func (p *player) send(method, path string, query url.Values, contentType string, body any) exchange {
	resp := p.open(method, path, query, contentType, body)
	defer resp.Body.Close()
	x := exchange{code: resp.StatusCode, warnings: resp.Header.Values("Warning")}
	check(p.t, json.NewDecoder(resp.Body).Decode(&x.reply))
	return x
}

// ask sends a request and logs it.
func (p *player) ask(method, path string, query url.Values, contentType string, body any) object {
	x := p.send(method, path, query, contentType, body)
	x.request = fmt.Sprintf("%s %s?%s %s %s", method, path, query.Encode(), contentType, encode(body))
	p.log = append(p.log, x)
	return x.reply
}

func (p *player) watch(apiVersion, selector string) <-chan []object {
	query := url.Values{"watch": {"true"}, "labelSelector": {selector}, "resourceVersion": {p.stale}}
	resp := p.open(http.MethodGet, p.path(apiVersion), query, "", nil) //nolint:bodyclose // the goroutine does
	for resp.StatusCode == http.StatusTooManyRequests {                // a CRD's watch cache starts on first use
		resp.Body.Close()
		time.Sleep(100 * time.Millisecond)
		resp = p.open(http.MethodGet, p.path(apiVersion), query, "", nil) //nolint:bodyclose // likewise
	}
	done := make(chan []object, 1)
	go func() {
		defer resp.Body.Close()
		var events []object
		for decoder := json.NewDecoder(resp.Body); ; {
			var event object
			if err := decoder.Decode(&event); err != nil {
				events = append(events, object{"type": "cut short: " + err.Error()})
				break
			} else if text(event, "object", "metadata", "name") == lastName {
				break
			}
			events = append(events, event)
		}
		done <- events
	}()
	return done
}

func (p *player) step() {
	name, version := pick(p.dice, "a", "a", "b", "c"), pick(p.dice, p.apiVersions...)
	subresource := pick(p.dice, append([]string{"", "", ""}, p.subresources...)...)
	live := p.send(http.MethodGet, p.path(version, name), nil, "", nil).reply

	body := p.content(p.dice)
	body["apiVersion"], body["kind"] = version, p.kind
	metadata := p.metadata(name)
	if subresource == "scale" {
		body = object{"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": object{"replicas": pick(p.dice, 1, 2, 3, 4, -1)}}
		metadata = object{"name": name}
	}
	body["metadata"] = metadata
	claims := object{}
	current := text(live, "metadata", "resourceVersion")
	if v := pick(p.dice, "", "", "", current, current, current, p.stale, "1"); v != "" {
		claims["resourceVersion"] = v
	}
	if uid := pick(p.dice, "", "", "", "", "", "", "", text(live, "metadata", "uid"), text(live, "metadata", "uid"), "other"); uid != "" {
		claims["uid"] = uid
	}
	for field, value := range claims {
		metadata[field] = value
	}

	query := url.Values{"fieldManager": {pick(p.dice, "ann", "bob")}}
	if p.oneIn(8) {
		query.Set("dryRun", "All")
	}
	if p.oneIn(5) {
		query.Set("fieldValidation", pick(p.dice, "Strict", "Ignore"))
	}
	target := p.path(version, name, subresource)
	switch pick(p.dice, "create", "create", "replace", "replace", "apply", "apply", "apply", "merge", "json", "release", "delete", "delete", "read") {
	case "create":
		if delete(metadata, "resourceVersion"); p.oneIn(4) {
			query.Del("fieldManager")
		}
		p.ask(http.MethodPost, p.path(version), query, "", body)
	case "replace":
		p.ask(http.MethodPut, target, query, "", body)
		if p.oneIn(3) && subresource != "scale" && live["kind"] == p.kind {
			p.ask(http.MethodPut, target, query, "", tidy(live))
		}
	case "apply":
		if p.isCustom() && subresource == "scale" { // which the simulator refuses
			return
		}
		if p.isCustom() {
			dropEmpty(metadata)
		}
		if p.oneIn(2) {
			query.Set("force", "true")
		}
		for range 1 + p.IntN(2) {
			p.ask(http.MethodPatch, target, query, string(types.ApplyYAMLPatchType), body)
		}
	case "merge":
		p.ask(http.MethodPatch, target, query, string(pick(p.dice, types.MergePatchType, types.MergePatchType, types.StrategicMergePatchType)), body)
	case "json":
		p.ask(http.MethodPatch, target, query, string(types.JSONPatchType), []object{
			{"op": "test", "path": "/metadata/name", "value": pick(p.dice, name, name, name, "other")},
			pick(p.dice, object{"op": "remove", "path": "/metadata/labels/tier"}, object{"op": "add", "path": "/metadata/labels", "value": object{"tier": "gold"}}),
		})
	case "release":
		p.ask(http.MethodPatch, p.path(version, name), query, string(types.MergePatchType), object{"metadata": object{"finalizers": nil}})
	case "delete":
		options := object{"preconditions": claims}
		if policy := pick(p.dice, "Orphan", "Foreground", "Background"); query.Has("dryRun") { // so that the collector stays out of it
			options["dryRun"], options["propagationPolicy"] = []string{"All"}, policy
		}
		if p.oneIn(8) {
			p.ask(http.MethodDelete, p.path(version), url.Values{"labelSelector": {"tier=tin"}}, "", nil)
		}
		p.ask(http.MethodDelete, p.path(version, name), nil, "", options)
	case "read":
		p.ask(http.MethodGet, target, nil, "", nil)
		p.list(version)
	}
}

// dropEmpty avoids a race in the real server. Whether applying an empty list or map
// to a custom resource's metadata counts as a change depends on its watch cache.
func dropEmpty(metadata object) {
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return encode(value) == "[]" || encode(value) == "{}" })
}

func (p *player) list(version string) {
	query := url.Values{
		"labelSelector": {pick(p.dice, "", "", "tier", "tier in (gold),zone!=a")},
		"fieldSelector": {pick(p.dice, "", "", "metadata.name=a", "metadata.name!=a", "spec.nothing=x", p.selector)},
		"limit":         {pick(p.dice, "0", "1", "2")},
	}
	// Servers may differ in whether an empty page comes last, so the pages are joined.
	joined := p.ask(http.MethodGet, p.path(version), query, "", nil)
	for page := joined; text(page, "metadata", "continue") != ""; {
		query.Set("continue", text(page, "metadata", "continue"))
		page = p.send(http.MethodGet, p.path(version), query, "", nil).reply
		joined["later"] = append(items(joined, "later"), items(page, "items")...)
	}
	if len(items(joined, "later")) == 0 {
		delete(joined, "later")
	}
}
