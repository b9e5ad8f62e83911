// Package browser tests the explain page in Chromium. It is a module of its own,
// so that programs that use settle do not inherit chromedp.
package browser

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/settle-k8s/settle/internal/testenv"
)

// patience is how long a test waits for anything. Only a failure takes that long.
const patience = time.Minute

// startBrowser returns the context of a headless Chromium that lasts as long as the test.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a browser")
	}
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	// chromedp adds --no-sandbox for root alone.
	ctx, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900), chromedp.StartTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(release)
	ctx, cancel := chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// A tab shows the page of one operator. A script's exception, or a breach of the
// content security policy, fails the test.
type tab struct {
	*testing.T
	ctx context.Context
	url string
}

func openTab(browser context.Context, t *testing.T, o *operator, fragment string) *tab {
	t.Helper()
	server := httptest.NewServer(o)
	t.Cleanup(server.Close)
	ctx, closeTab := chromedp.NewContext(browser)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if !strings.HasPrefix(message.Text, "Failed to load resource") { // tests provoke those
				t.Errorf("the console says: %s", message.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	b := &tab{T: t, ctx: ctx, url: server.URL}
	b.do(chromedp.Navigate(b.url + "/" + fragment))
	b.until(`document.querySelector("main h1")`)
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.Fatal(err)
	}
}

func eval[T any](b *tab, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b *tab) holds(condition string) bool {
	b.Helper()
	return eval[bool](b, "Boolean("+condition+")")
}

func (b *tab) text() string { return eval[string](b, "document.body.innerText") }

func (b *tab) check(condition string) {
	b.Helper()
	if !b.holds(condition) {
		b.Fatalf("%s does not hold of:\n%s", condition, b.text())
	}
}

func (b *tab) until(condition string) {
	b.Helper()
	err := wait.PollUntilContextTimeout(b.ctx, 20*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		return b.holds(condition), nil
	})
	if err != nil {
		b.Fatalf("%s never held of:\n%s", condition, b.text())
	}
}

// shows waits until each text is on the page.
func (b *tab) shows(texts ...string) {
	b.Helper()
	for _, text := range texts {
		b.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

func (b *tab) press(keys string) {
	b.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// search presses "/" and types. The slash is one event, as from a real keyboard:
// press would send its character even though the page cancels the key.
func (b *tab) search(keys string) {
	b.Helper()
	slash := input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, slash); err != nil {
		b.Fatal(err)
	}
	b.until(`document.activeElement.name === "text"`)
	b.press(keys)
}

// tabTo presses Tab until an element that matches selector has the focus, visibly.
func (b *tab) tabTo(selector string) {
	b.Helper()
	for range 100 {
		b.press(kb.Tab)
		if b.holds(fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			b.check(`getComputedStyle(document.activeElement).outlineStyle !== "none"`)
			return
		}
	}
	b.Fatalf("Tab never reaches %s", selector)
}
