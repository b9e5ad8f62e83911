package remote

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The features of a kubeconfig that are refused unless an administrator allows them.
const (
	allowExec         = "exec"
	allowAuthProvider = "auth-provider"
	allowFiles        = "files"
	allowProxy        = "proxy"
	allowInsecure     = "insecure"
)

// CheckAllowed returns nil if each of features is one that can be allowed.
func CheckAllowed(features []string) error {
	known := []string{allowExec, allowAuthProvider, allowFiles, allowProxy, allowInsecure}
	for _, feature := range features {
		if !slices.Contains(known, feature) {
			return fmt.Errorf("there is no feature %q; use any of %s", feature, strings.Join(known, ", "))
		}
	}
	return nil
}

// kubeconfigIn returns the value of key in a Secret's data, or of the first of the usual keys if key is empty.
func kubeconfigIn(data map[string][]byte, key string) ([]byte, error) {
	keys := []string{"kubeconfig", "value", "value.yaml"}
	if key != "" {
		keys = []string{key}
	}
	for _, key := range keys {
		if len(data[key]) > 0 {
			return data[key], nil
		}
	}
	return nil, fmt.Errorf("it holds nothing under the key %s; put a kubeconfig there", strings.Join(keys, " or "))
}

// parseKubeconfig builds a configuration from text that a tenant may have written. client-go
// reads files while it builds one, so the text is checked first. No error quotes it.
func parseKubeconfig(text []byte, allowed []string) (*rest.Config, error) {
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, errors.New(`it is not a kubeconfig; store the output of "kubectl config view --minify --flatten"`)
	}
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		for name := range file.Contexts {
			file.CurrentContext = name
		}
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || clientcmdapi.MinifyConfig(file) != nil {
		return nil, errors.New("its current-context does not lead to a cluster and a user; set one that does")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil || cluster.Server == "" {
		return nil, errors.New("its current context has no server; set one")
	}
	if user == nil {
		user = &clientcmdapi.AuthInfo{}
	}
	if err := checkFeatures(cluster, user, allowed); err != nil {
		return nil, err
	}
	cfg, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New(`its cluster or user is invalid; "kubectl --kubeconfig FILE version" says how`)
	}
	if cfg.ExecProvider != nil {
		cfg.ExecProvider.StdinUnavailable = true
	}
	return cfg, nil
}

func checkFeatures(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo, allowed []string) error {
	server, err := url.Parse(cluster.Server)
	var refused, features []string
	for _, f := range []struct {
		used          bool
		name, feature string
	}{
		{user.Exec != nil, "exec", allowExec},
		{user.AuthProvider != nil, "auth-provider", allowAuthProvider},
		{user.TokenFile != "", "tokenFile", allowFiles},
		{user.ClientCertificate != "", "client-certificate", allowFiles},
		{user.ClientKey != "", "client-key", allowFiles},
		{cluster.CertificateAuthority != "", "certificate-authority", allowFiles},
		{cluster.ProxyURL != "", "proxy-url", allowProxy},
		{cluster.InsecureSkipTLSVerify, "insecure-skip-tls-verify", allowInsecure},
		{err != nil || server.Scheme != "https", "a server that is not https", allowInsecure},
	} {
		if f.used && !slices.Contains(allowed, f.feature) {
			refused, features = append(refused, f.name), append(features, f.feature)
		}
	}
	if len(refused) == 0 {
		return nil
	}
	return fmt.Errorf("it uses %s, which is refused; use verified TLS and inline credentials, or have an administrator pass --allow-in-kubeconfigs=%s",
		strings.Join(refused, " and "), strings.Join(slices.Compact(features), ","))
}
