package redact

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"testing/slogtest"

	corev1 "k8s.io/api/core/v1"
)

func TestLoggerKeepsSlogsContract(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return valuesOf("hunter2").Logger(slog.New(slog.NewJSONHandler(&out, nil))).Handler()
	}, func(t *testing.T) (line map[string]any) {
		if err := json.Unmarshal(out.Bytes(), &line); err != nil {
			t.Fatal(err)
		}
		return line
	})
}

func TestLoggerMasksAnyValueAndLeavesTheRestTheirTypes(t *testing.T) {
	var out bytes.Buffer
	log := valuesOf("hunter2").Logger(slog.New(slog.NewJSONHandler(&out, nil)))
	log.Info("", "bytes", []byte("hunter2"), "url", &url.URL{User: url.UserPassword("me", "hunter2")}, "error", errors.New("hunter2"),
		"secret", &corev1.Secret{Data: map[string][]byte{"a": []byte("unread")}}, "nil", (*url.Error)(nil), "list", []int{1, 2})
	if got := out.String(); strings.Count(got, Mask) != 4 || strings.Contains(got, "hunter2") || !strings.Contains(got, `"list":[1,2]`) {
		t.Error(got)
	}
}

func TestContextLoggerMasksWithTheSetInTheContext(t *testing.T) {
	var out bytes.Buffer
	ContextLogger(slog.New(slog.NewTextHandler(&out, nil))).WarnContext(NewContext(t.Context(), valuesOf("hunter2")), "weak", "warning", "hunter2")
	if got := out.String(); !strings.Contains(got, "warning="+Mask) {
		t.Error(got)
	}
}
