package controlplane

import (
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Config returns a new configuration for the cluster's administrator. Like the
// others, it has no client-side rate limit and stays valid across restarts.
func (c *ControlPlane) Config() *rest.Config {
	return c.configWith(c.keys.admin)
}

// UserConfig returns a configuration for a user, who may do what RBAC grants
// to that name and those groups.
func (c *ControlPlane) UserConfig(name string, groups ...string) (*rest.Config, error) {
	credentials, err := c.keys.clusterCA.clientTLS(name, groups...)
	if err != nil {
		return nil, err
	}
	return c.configWith(credentials), nil
}

// ServiceAccountConfig returns a configuration with the user name and groups of
// a ServiceAccount, which need not exist.
func (c *ControlPlane) ServiceAccountConfig(namespace, name string) (*rest.Config, error) {
	return c.UserConfig("system:serviceaccount:"+namespace+":"+name, "system:serviceaccounts", "system:serviceaccounts:"+namespace)
}

func (c *ControlPlane) configWith(credentials rest.TLSClientConfig) *rest.Config {
	return &rest.Config{Host: loopbackURL(c.apiServer.port), TLSClientConfig: *credentials.DeepCopy(), QPS: -1}
}

// KubeconfigName is the name of the one cluster, user and context in a Kubeconfig.
const KubeconfigName = "settle"

// Kubeconfig returns a self-contained kubeconfig for a configuration made by a ControlPlane.
func Kubeconfig(cfg *rest.Config) *clientcmdapi.Config {
	kubeconfig := clientcmdapi.NewConfig()
	kubeconfig.Clusters[KubeconfigName] = &clientcmdapi.Cluster{Server: cfg.Host, CertificateAuthorityData: cfg.CAData}
	kubeconfig.AuthInfos[KubeconfigName] = &clientcmdapi.AuthInfo{ClientCertificateData: cfg.CertData, ClientKeyData: cfg.KeyData}
	kubeconfig.Contexts[KubeconfigName] = &clientcmdapi.Context{Cluster: KubeconfigName, AuthInfo: KubeconfigName}
	kubeconfig.CurrentContext = KubeconfigName
	return kubeconfig
}
