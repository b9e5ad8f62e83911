package settle

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/settle-k8s/settle/internal/engine/outcome"
	"github.com/settle-k8s/settle/internal/observe/redact"
)

func (o *Options) completeLogger() error {
	if o.LogLevel == "" && o.LogFormat == "" {
		o.Logger = cmp.Or(o.Logger, slog.Default())
		return nil
	}
	if o.Logger != nil {
		return errors.New("the log level and format do not apply to a program that sets Options.Logger; leave out one or the other")
	}
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(o.LogLevel, "info"))) != nil {
		return fmt.Errorf("there is no log level %q; use debug, info, warn or error", o.LogLevel)
	}
	switch options := (&slog.HandlerOptions{Level: level}); o.LogFormat {
	case "", "text":
		o.Logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	case "json":
		o.Logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	default:
		return fmt.Errorf("there is no log format %q; use text or json", o.LogFormat)
	}
	return nil
}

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
