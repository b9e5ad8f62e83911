package simulator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// compareSpecs writes random specs that spell out no default, and changes them a field at a time.
func compareSpecs(t *testing.T, real *rest.Config, s subject, seed uint64) {
	if difference := firstDifference(playSpecs(t, real, s, seed), playSpecs(t, startTwin(t).Config(), s, seed)); difference != "" {
		t.Error(difference)
	}
}

var allocation = regexp.MustCompile(`10\.96\.\d+\.\d+|odePort":\d+`)

func playSpecs(t *testing.T, cfg *rest.Config, s subject, seed uint64) (lines []string) {
	p := newPlayer(t, cfg, dice{rand.New(rand.NewPCG(seed, 2))}, fmt.Sprint(s.plural, "-", seed))
	p.subject = s
	p.create("/api/v1/namespaces", object{"metadata": object{"name": p.namespace}})
	for class, grows := range map[string]bool{"fast": true, "slow": false} { // a later seed finds them there
		p.send(http.MethodPost, "/apis/storage.k8s.io/v1/storageclasses", nil, "", object{"metadata": object{"name": class}, "provisioner": "example.com/none", "allowVolumeExpansion": grows})
	}
	version, query := s.apiVersions[0], url.Values{"fieldManager": {"ann"}}
	for i := range 12 {
		name, spec := fmt.Sprint("n", i), s.content(p.dice)
		body := func(spec object) object {
			return object{"apiVersion": version, "kind": s.kind, "metadata": object{"name": name}, "spec": spec}
		}
		if p.oneIn(2) {
			p.ask(http.MethodPost, p.path(version), query, "", body(spec))
		} else {
			p.ask(http.MethodPatch, p.path(version, name), query, string(types.ApplyYAMLPatchType), body(spec))
		}
		if s.kind == "PersistentVolumeClaim" && p.oneIn(2) {
			bound := object{"status": object{"phase": "Bound", "capacity": object{"storage": "2Gi"}}}
			p.ask(http.MethodPatch, p.path(version, name, "status"), query, string(types.MergePatchType), bound)
		}
		for range 4 {
			change, next := p.some(p.some(s.content(p.dice))), maps.Clone(spec)
			switch maps.Copy(next, change); p.IntN(3) {
			case 0:
				p.ask(http.MethodPut, p.path(version, name), query, "", body(next))
			case 1:
				p.ask(http.MethodPatch, p.path(version, name), query, string(types.MergePatchType), object{"spec": change})
			case 2:
				p.ask(http.MethodPatch, p.path(version, name), url.Values{"fieldManager": {"ann"}, "force": {"true"}}, string(types.ApplyYAMLPatchType), body(next))
			}
		}
	}
	// The servers allocate different values, but must agree on when one is kept.
	previous := map[string]string{}
	for _, x := range p.log {
		metadata, name := field(x.reply, "metadata"), text(x.reply, "metadata", "name")
		outcome := encode(object{"labels": metadata["labels"], "generation": metadata["generation"], "spec": x.reply["spec"]})
		shown := allocation.ReplaceAllStringFunc(uuid.ReplaceAllString(outcome, "UID"), func(value string) string {
			return fmt.Sprintf("(kept: %t)", strings.Contains(previous[name], value))
		})
		if previous[name] = outcome; x.code >= http.StatusBadRequest {
			shown = "refused"
		}
		lines = append(lines, fmt.Sprintf("%s\n\t=> %d %s", x.request, x.code, shown))
	}
	return lines
}

func field(obj object, name string) object {
	value, _ := obj[name].(object)
	return value
}

// with adds to some of the optional fields all of the required ones.
func (d dice) with(required, optional object) object {
	maps.Copy(required, d.some(optional))
	return required
}

func (d dice) podSpec() object {
	probe := func() object {
		return pick(d, object{"httpGet": object{"port": 80}}, object{"grpc": object{"port": 81}}, object{"tcpSocket": object{"port": 80}, "periodSeconds": 3})
	}
	downward := object{"items": []object{{"path": "name", "fieldRef": object{"fieldPath": "metadata.name"}}}}
	container := func(name string, optional object) []object {
		image := pick(d, "app", "app:1", "app:latest", "host:5000/app", "app@sha256:"+strings.Repeat("a", 64))
		return []object{d.with(object{"name": name, "image": image}, optional)}
	}
	return d.with(object{"containers": container("main", object{
		"ports":          []object{{"containerPort": 80}},
		"env":            []object{{"name": "NAME", "valueFrom": object{"fieldRef": object{"fieldPath": "metadata.name"}}}},
		"resources":      object{"limits": object{"cpu": pick(d, "1", "0.0001")}},
		"readinessProbe": probe(),
		"livenessProbe":  probe(),
		"lifecycle":      object{"preStop": object{"httpGet": object{"port": 80}}},
	})}, object{
		"initContainers":     container("first", object{}),
		"serviceAccountName": "robot",
		"volumes": []object{pick(d,
			object{"name": "v"},
			object{"name": "v", "secret": object{"secretName": "s"}},
			object{"name": "v", "configMap": object{"name": "c"}},
			object{"name": "v", "hostPath": object{"path": "/data"}},
			object{"name": "v", "downwardAPI": downward},
			object{"name": "v", "projected": object{"sources": []object{{"downwardAPI": downward}, {"serviceAccountToken": object{"path": "token"}}}}},
			object{"name": "v", "ephemeral": object{"volumeClaimTemplate": object{"spec": d.claimSpec()}}},
		)},
	})
}

func (d dice) claimSpec() object {
	return d.with(
		object{"accessModes": []string{pick(d, "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany")}, "resources": object{"requests": object{"storage": pick(d, "1Gi", "2Gi")}}, "storageClassName": pick(d, "fast", "fast", "slow")},
		object{"volumeMode": pick(d, "Filesystem", "Block")},
	)
}

// workloadSubjects have specs for their content.
func workloadSubjects() []subject {
	selected := func(d dice, optional object) object {
		return d.with(object{
			"selector": object{"matchLabels": pick(d, object{"app": "x"}, object{"app": "x"}, object{"app": "x"}, object{"tier": "y"}, object{"app": "other"})},
			"template": object{"metadata": object{"labels": object{"app": "x", "tier": "y"}}, "spec": d.podSpec()},
		}, optional)
	}
	job := func(d dice) object {
		spec := d.podSpec()
		spec["restartPolicy"] = "Never"
		return d.with(object{"template": d.with(object{"spec": spec}, object{"metadata": object{"labels": object{"app": "x"}}})},
			object{"parallelism": 1 + d.IntN(2), "completions": 1 + d.IntN(2), "backoffLimit": d.IntN(2), "suspend": d.oneIn(2), "ttlSecondsAfterFinished": d.IntN(2)})
	}
	of := func(apiVersion, kind string, content func(dice) object) subject {
		return subject{apiVersions: []string{apiVersion}, kind: kind, plural: strings.ToLower(kind) + "s", content: content}
	}
	return []subject{
		of("apps/v1", "Deployment", func(d dice) object {
			return selected(d, object{"replicas": d.IntN(3), "strategy": pick(d, object{"type": "Recreate"}, object{"rollingUpdate": object{"maxSurge": 2}})})
		}),
		of("apps/v1", "ReplicaSet", func(d dice) object { return selected(d, object{"replicas": d.IntN(3)}) }),
		of("apps/v1", "DaemonSet", func(d dice) object { return selected(d, object{"updateStrategy": object{"type": "OnDelete"}}) }),
		of("apps/v1", "StatefulSet", func(d dice) object {
			return selected(d, object{
				"serviceName":                          pick(d, "a", "b"),
				"podManagementPolicy":                  pick(d, "Parallel", "OrderedReady"),
				"updateStrategy":                       pick(d, object{"type": "OnDelete"}, object{"type": "RollingUpdate"}, object{"rollingUpdate": object{"partition": 1}}),
				"volumeClaimTemplates":                 []object{{"metadata": object{"name": "data"}, "spec": d.claimSpec()}},
				"persistentVolumeClaimRetentionPolicy": object{"whenScaled": "Delete"},
			})
		}),
		of("batch/v1", "Job", job),
		of("batch/v1", "CronJob", func(d dice) object { return object{"schedule": "0 0 1 1 *", "jobTemplate": object{"spec": job(d)}} }),
		of("v1", "Pod", func(d dice) object {
			// The real server's admission adds the rest of these unless they are there.
			spec := d.podSpec()
			spec["priority"], spec["preemptionPolicy"], spec["tolerations"] = 0, "PreemptLowerPriority", []object{{"operator": "Exists"}}
			spec["serviceAccountName"] = "robot"
			return spec
		}),
		of("v1", "PersistentVolumeClaim", dice.claimSpec),
		of("v1", "Service", func(d dice) object {
			ports := pick(d, []object{{"name": "a", "port": 80}}, []object{{"name": "a", "port": 81, "targetPort": "web"}, {"name": "b", "port": 53, "protocol": "UDP"}})
			spec := d.with(object{"ports": ports, "selector": object{"app": "x"}}, object{
				"type":            pick(d, "ClusterIP", "NodePort", "NodePort", "LoadBalancer", "ExternalName"),
				"sessionAffinity": pick(d, "None", "ClientIP"),
			})
			switch {
			case spec["type"] == "ExternalName":
				spec["externalName"] = "example.com"
			case d.oneIn(4):
				spec["clusterIP"] = "None"
			case d.oneIn(4):
				spec["externalTrafficPolicy"] = "Local"
			}
			return spec
		}),
	}
}
