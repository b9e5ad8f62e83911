package kinds

import (
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/fields"
)

func (builtin) Fields(obj Object) fields.Set {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return fields.Set{
			"spec.nodeName":            obj.Spec.NodeName,
			"spec.restartPolicy":       string(obj.Spec.RestartPolicy),
			"spec.schedulerName":       obj.Spec.SchedulerName,
			"spec.serviceAccountName":  obj.Spec.ServiceAccountName,
			"spec.hostNetwork":         strconv.FormatBool(obj.Spec.HostNetwork),
			"status.phase":             string(obj.Status.Phase),
			"status.podIP":             obj.Status.PodIP,
			"status.nominatedNodeName": obj.Status.NominatedNodeName,
		}
	case *corev1.Event:
		set := referenceFields("involvedObject", obj.InvolvedObject)
		set["reason"], set["type"] = obj.Reason, obj.Type
		set["source"], set["reportingComponent"] = obj.Source.Component, obj.ReportingController
		return set
	case *eventsv1.Event:
		set := referenceFields("regarding", obj.Regarding)
		set["reason"], set["type"], set["reportingController"] = obj.Reason, obj.Type, obj.ReportingController
		return set
	case *corev1.Namespace:
		return fields.Set{"status.phase": string(obj.Status.Phase)}
	case *corev1.Node:
		return fields.Set{"spec.unschedulable": strconv.FormatBool(obj.Spec.Unschedulable)}
	case *corev1.Secret:
		return fields.Set{"type": string(obj.Type)}
	case *corev1.Service:
		return fields.Set{"spec.clusterIP": obj.Spec.ClusterIP, "spec.type": string(obj.Spec.Type)}
	case *appsv1.ReplicaSet:
		return fields.Set{"status.replicas": fmt.Sprint(obj.Status.Replicas)}
	case *batchv1.Job:
		return fields.Set{"status.successful": fmt.Sprint(obj.Status.Succeeded)}
	case *certificatesv1.CertificateSigningRequest:
		return fields.Set{"spec.signerName": obj.Spec.SignerName}
	}
	return fields.Set{}
}

func referenceFields(prefix string, ref corev1.ObjectReference) fields.Set {
	return fields.Set{
		prefix + ".apiVersion":      ref.APIVersion,
		prefix + ".kind":            ref.Kind,
		prefix + ".namespace":       ref.Namespace,
		prefix + ".name":            ref.Name,
		prefix + ".uid":             string(ref.UID),
		prefix + ".resourceVersion": ref.ResourceVersion,
		prefix + ".fieldPath":       ref.FieldPath,
	}
}
