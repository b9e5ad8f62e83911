package simulator_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// compareRights binds random roles, and makes random requests as random users.
func compareRights(t *testing.T, real *rest.Config, seed uint64) {
	if difference := firstDifference(playRights(t, real, seed), playRights(t, startTwin(t).Config(), seed)); difference != "" {
		t.Error(difference)
	}
}

func newPlayer(t *testing.T, cfg *rest.Config, d dice, namespace string) *player {
	client, err := rest.HTTPClientFor(cfg)
	check(t, err)
	return &player{dice: d, t: t, ctx: t.Context(), client: client, host: cfg.Host, namespace: namespace}
}

func (p *player) create(path string, body object) {
	p.t.Helper()
	if x := p.send(http.MethodPost, path, nil, "", body); x.code != http.StatusCreated {
		p.t.Fatalf("creating %v: %v", body, x.reply)
	}
}

// eventually polls until problem returns nothing.
func eventually(t *testing.T, problem func() string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if text := problem(); text == "" {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(text)
		}
	}
}

func playRights(t *testing.T, cfg *rest.Config, seed uint64) (lines []string) {
	d, ns := dice{rand.New(rand.NewPCG(seed, 1))}, fmt.Sprint("rights-", seed)
	core, roles := "/api/v1/namespaces/"+ns, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+ns
	as := func(user string, groups ...string) *player {
		cfg := rest.CopyConfig(cfg)
		cfg.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: groups}
		return newPlayer(t, cfg, d, ns)
	}
	rules := func() []object {
		rule := object{
			"apiGroups": []string{pick(d, "", "", "*")},
			"resources": pick(d, []string{"configmaps"}, []string{"secrets", "configmaps"}, []string{"*"}),
			"verbs":     pick(d, []string{"get", "list"}, []string{"patch"}, []string{"create", "patch"}, []string{"delete", "update"}, []string{"*"}),
		}
		if d.oneIn(4) {
			rule["resourceNames"] = []string{"a"}
		}
		return []object{rule}
	}
	binding := func(name, kind, role string, subject object) object {
		return object{"metadata": object{"name": name}, "roleRef": object{"kind": kind, "name": role}, "subjects": []object{subject}}
	}
	user := func(name string) object { return object{"kind": "User", "name": name} }

	admin := as("")
	admin.create("/api/v1/namespaces", object{"metadata": object{"name": ns}})
	for i, subject := range []object{
		user("ann"), {"kind": "Group", "name": "staff"}, {"kind": "ServiceAccount", "name": "robot"},
		{"kind": "Group", "name": "system:serviceaccounts:" + ns}, user("last"),
	} {
		name := fmt.Sprint("role-", i)
		granted := rules()
		if subject["name"] == "last" {
			granted = []object{{"apiGroups": []string{""}, "resources": []string{"pods"}, "verbs": []string{"list"}}}
			for _, builtin := range []string{"view", "edit", "admin"} {
				admin.create(roles+"/rolebindings", binding(builtin, "ClusterRole", builtin, user(builtin)))
			}
		}
		admin.create(roles+"/roles", object{"metadata": object{"name": name}, "rules": granted})
		admin.create(roles+"/rolebindings", binding(name, "Role", name, subject))
	}
	eventually(t, func() string { // the real authorizer reads from a cache, and roles take time to be aggregated
		for _, name := range []string{"last", "admin"} {
			if x := as(name).send(http.MethodGet, core+"/pods", nil, "", nil); x.code != http.StatusOK {
				return encode(x.reply)
			}
		}
		return ""
	})

	account := "system:serviceaccount:" + ns + ":"
	for range 150 {
		who := pick(d, "ann", "ann staff", "bob", "bob staff", account+"robot", account+"other", account+"robot staff", "view", "edit", "admin", "admin")
		p, name, kind := as(strings.Fields(who)[0], strings.Fields(who)[1:]...), pick(d, "a", "b"), pick(d, "ConfigMap", "Secret")
		path := core + "/" + strings.ToLower(kind) + "s"
		body := object{"apiVersion": "v1", "kind": kind, "metadata": object{"name": name}}
		dryRun := url.Values{"dryRun": {"All"}}
		switch d.IntN(9) {
		case 0:
			p.ask(http.MethodGet, pick(d, path+"/"+name, core, "/api/v1/secrets", "/apis/example.com/v1/namespaces/"+ns+"/nothings"), nil, "", nil)
		case 1:
			p.ask(http.MethodGet, path, url.Values{"fieldSelector": {pick(d, "", "metadata.name="+name)}}, "", nil)
		case 2:
			p.ask(http.MethodPost, path, nil, "", body)
		case 3:
			p.ask(http.MethodPut, path+"/"+name, nil, "", body)
		case 4, 5:
			p.ask(http.MethodPatch, path+"/"+name, url.Values{"fieldManager": {"ann"}}, string(types.ApplyYAMLPatchType), body)
		case 6:
			p.ask(http.MethodDelete, pick(d, path, path+"/"+name), nil, "", nil)
		case 7:
			p.ask(http.MethodPost, roles+"/roles", dryRun, "", object{"metadata": object{"name": name}, "rules": rules()})
		case 8:
			p.ask(http.MethodPost, roles+"/rolebindings", dryRun, "", binding(name, "Role", fmt.Sprint("role-", d.IntN(6)), user("bob")))
		}
		x := p.log[0]
		line := fmt.Sprintf("as %s: %s => %d", who, x.request, x.code)
		if message := text(x.reply, "message"); strings.Contains(message, " cannot ") {
			line += " " + message
		}
		lines = append(lines, line)
	}
	return lines
}
