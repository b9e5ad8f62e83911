package settle

import (
	"errors"
	"log/slog"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/outcome"
	"github.com/settle-k8s/settle/internal/redact"
)

// errorAttr logs the failure of a user's function that was shown objects.
func errorAttr(err error, shown ...runtime.Object) slog.Attr {
	var secrets redact.Values
	for _, obj := range shown {
		secrets.Add(obj)
	}
	return redactedError(err, &secrets)
}

// redactedError logs err without the secrets, and a panic with its stack.
func redactedError(err error, secrets *redact.Values) slog.Attr {
	message := slog.String("error", secrets.Text(err.Error()))
	if panicked, ok := errors.AsType[*outcome.Panic](err); ok {
		return slog.Group("", message, slog.String("stack", string(panicked.Stack)))
	}
	return message
}

// keyText is key without the slash of an empty namespace.
func keyText(key Key) string {
	if key.Namespace == "" {
		return key.Name
	}
	return key.String()
}
