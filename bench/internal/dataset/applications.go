package dataset

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// instances is the number of Applications that deploy the same service: two stages in two regions.
const instances = 4

// NewApplication returns the i'th Application, with an operator's status. Instances of one service
// share their variables and routes, but differ in release, size, settings and status. None has an owner.
func NewApplication(i int) *Application {
	service, d := newDice(serviceStream, i/instances), newDice(applicationStream, i)
	team, name := service.word(teams), service.service()+"-"+service.text(nameAlphabet, 5)
	stage, region := []string{"production", "staging"}[i%2], []string{"eu", "us"}[i/2%2]
	instance := name + "-" + stage + "-" + region
	app := &Application{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: team, Name: instance, Finalizers: []string{group + "/cleanup"},
			Labels: map[string]string{"app.kubernetes.io/name": name, "app.kubernetes.io/instance": instance, "environment": stage},
		},
		Spec: ApplicationSpec{
			Image:    d.image(team, name),
			Replicas: d.int32(1, 30),
			Source: Source{
				Repository: fmt.Sprintf("https://git.example.com/%s/%s.git", team, name),
				Path:       "deploy/" + stage + "/" + region,
				Revision:   d.hex(40),
			},
			Env:       service.env(service.between(6, 16)),
			Resources: d.resources(),
			Settings:  map[string]string{},
		},
		Status: ApplicationStatus{ObservedGeneration: 1},
	}
	for range service.between(4, 12) {
		app.Spec.Settings[service.word(subjects)+"."+strings.ToLower(service.word(settings))] = fmt.Sprint(d.IntN(1000))
	}
	for range service.between(1, 4) {
		app.Spec.Routes = append(app.Spec.Routes, Route{
			Host:   fmt.Sprintf("%s.%s.%s.example.com", service.word(subjects), stage, region),
			Prefix: "/v1/" + service.word(subjects), Port: service.int32(3000, 9999), TimeoutSeconds: service.int32(1, 60),
		})
	}
	for condition := range strings.FieldsSeq("Ready Synced Available") {
		app.Status.Conditions = append(app.Status.Conditions, metav1.Condition{
			Type: condition, Status: metav1.ConditionTrue, ObservedGeneration: 1, LastTransitionTime: d.time(),
			Reason:  d.word("Reconciled RolloutComplete UpToDate"),
			Message: fmt.Sprintf("%d replicas run revision %s", app.Spec.Replicas, app.Spec.Source.Revision[:8]),
		})
	}
	for kind := range strings.FieldsSeq("Deployment Service ConfigMap ServiceAccount HTTPRoute PodDisruptionBudget NetworkPolicy") {
		if service.percent(70) {
			app.Status.Children = append(app.Status.Children, Child{
				Kind: kind, Name: instance, Health: d.word("Healthy Healthy Healthy Progressing"), Synced: d.percent(95),
			})
		}
	}
	return app
}
