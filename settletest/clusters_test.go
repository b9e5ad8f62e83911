package settletest_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle-k8s/settle/settletest"
)

// clientFrom reaches the cluster of a kubeconfig as a controller with the configuration home would.
func clientFrom(kubeconfig []byte, home *rest.Config) (*kubernetes.Clientset, error) {
	cfg, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	cfg.Dial, cfg.WrapTransport = home.Dial, home.WrapTransport
	return kubernetes.NewForConfig(cfg)
}

// placing makes one ConfigMap at home and one in the cluster "edge". It retries the second only if fixed.
func placing(r *settletest.Run, fixed bool) {
	edge := r.NewCluster("edge")
	settletest.Create(r, &corev1.Secret{ObjectMeta: named("edge"), Data: map[string][]byte{"kubeconfig": edge.Kubeconfig()}})
	r.Start(func(ctx context.Context, cfg *rest.Config) error {
		home := kubernetes.NewForConfigOrDie(cfg)
		secret, err := home.CoreV1().Secrets("default").Get(ctx, "edge", metav1.GetOptions{})
		if err != nil {
			return err
		}
		remote, err := clientFrom(secret.Data["kubeconfig"], cfg)
		if err != nil {
			return err
		}
		for _, client := range []*kubernetes.Clientset{home, remote} {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				_, err := client.CoreV1().ConfigMaps("default").Create(ctx, &corev1.ConfigMap{ObjectMeta: named("shop")}, metav1.CreateOptions{})
				if err == nil || apierrors.IsAlreadyExists(err) || client == remote && !fixed {
					break
				}
			}
		}
		return idle(ctx, cfg)
	})
}

func TestFaultsStrikeInAFurtherCluster(t *testing.T) {
	faults := settletest.Faults(settletest.Crash, settletest.Fail, settletest.LoseReply)
	_, err := settletest.TryCheck(t, func(r *settletest.Run) { placing(r, false) }, faults)
	wantFailure(t, err, `With a failure of "create configmaps default/shop in edge"`, "ConfigMap default/shop in edge is missing")
	settletest.Check(t, func(r *settletest.Run) { placing(r, true) }, faults)
}

func TestClustersAreApart(t *testing.T) {
	settletest.Play(t, func(r *settletest.Run) {
		east, west := r.NewCluster("east"), r.NewCluster("west")
		east.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {in: east}}`)
		kind := corev1.SchemeGroupVersion.WithKind("ConfigMap")
		settletest.Edit(east, shopKey, func(cm *corev1.ConfigMap) { cm.Labels = map[string]string{"a": "1"} })
		if cm := east.Get(kind, shopKey); cm == nil || cm.GetLabels()["a"] != "1" {
			r.Fatalf("got %v, want the edited ConfigMap", cm)
		}
		if settletest.Get[*corev1.ConfigMap](r, shopKey) != nil || len(west.List(kind)) > 0 {
			r.Fatalf("the ConfigMap shows in another cluster")
		}
		if settletest.List[*corev1.Namespace](east)[0].UID == settletest.List[*corev1.Namespace](west)[0].UID {
			r.Fatalf("two clusters share a UID")
		}
		mixed := strings.Replace(string(east.Kubeconfig()), "east.", "west.", 1)
		client, err := clientFrom([]byte(mixed), r.Config())
		if err == nil {
			_, err = client.CoreV1().ConfigMaps("default").List(r.Context(), metav1.ListOptions{})
		}
		if !apierrors.IsUnauthorized(err) {
			r.Fatalf("with another cluster's token, got %v", err)
		}
	})
}
