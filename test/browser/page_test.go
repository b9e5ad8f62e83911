package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"sigs.k8s.io/randfill"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

func TestInABrowser(t *testing.T) {
	browser := startBrowser(t)
	for name, test := range map[string]func(*tab, *operator){
		"the overview is live":             overviewIsLive,
		"a story is drawn":                 storyIsDrawn,
		"ten thousand objects are paged":   tenThousandObjectsArePaged,
		"the keyboard is enough":           keyboardIsEnough,
		"a refresh leaves the reader be":   refreshLeavesTheReaderBe,
		"hostile text stays text":          hostileTextStaysText,
		"an outage is shown and outlasted": outageIsShownAndOutlasted,
		"both themes are legible":          bothThemesAreLegible,
		"every view says that it is stale": everyViewSaysThatItIsStale,
		"a token is asked for":             tokenIsAskedFor,
		"a phone shows conditions":         phoneShowsConditions,
		"the place in a list is kept":      placeInAListIsKept,
		"a focused row does not lie":       focusedRowDoesNotLie,
		"conditions and reasons are found": conditionsAndReasonsAreFound,
		"a dry run is marked":              dryRunIsMarked,
		"a standby says who leads":         standbySaysWhoLeads,
		"a task has a story":               taskHasAStory,
		"failures say why":                 failuresSayWhy,
		"each diagnosis is shown":          eachDiagnosisIsShown,
		"fifty children are folded":        fiftyChildrenAreFolded,
	} {
		t.Run(name, func(t *testing.T) {
			o := busyOperator()
			test(openTab(browser, t, o, ""), o)
		})
	}
}

// follow goes to a view as a link would, and waits for an element of it.
func (b *tab) follow(fragment, selector string) {
	b.Helper()
	eval[string](b, fmt.Sprintf("location.hash = %q", fragment))
	b.until(fmt.Sprintf("document.querySelector(%q)", selector))
}

func overviewIsLive(b *tab, o *operator) {
	b.shows("database-operator", "9,500 Ready", "100 Degraded", "9.0 MiB", "2 of 4", "FieldFight", "Leave the field out", "listing is forbidden", "250 ms")
	b.check(`!document.body.innerText.includes("Dry run")`)
	o.change(func() { o.overview.DryRun, o.overview.Lease = true, nil })
	b.shows("Dry run.", "no leader election")
}

func storyIsDrawn(b *tab, o *operator) {
	b.follow(storyOfFirst, ".graph")
	b.shows("Its child StatefulSet shop/db-00000 was changed by autoscaler", "spec.replicas 5 → 3", "ConfigMap shop/tuning · not found",
		"It runs next when something that it read changes.")
	b.check(`document.querySelectorAll(".graph .node").length === 5 && document.querySelectorAll(".graph .edge").length === 4`)

	o.change(func() {
		for i := range 200 {
			o.story.Children = append(o.story.Children, inShop("Pod", fmt.Sprint("member-", i)))
		}
		o.story.MoreChildren = 300
	})
	b.shows("200 objects", "300 more", "List the children")
	b.check(`document.querySelectorAll(".graph .node").length === 7`)

	b.follow("#/explain?kind=nonsense&name=x", ".note")
	b.shows("nothing is known of nonsense/x", "Live")
}

func tenThousandObjectsArePaged(b *tab, _ *operator) {
	b.follow("#/objects", ".pager")
	b.shows("1–50 of 10,000")
	b.check(`document.querySelectorAll("tbody tr").length === 50`)
	b.do(chromedp.Click(chromedp.CSS("[rel=next]")))
	b.shows("51–100 of 10,000", "db-00099")

	b.search("db-099")
	b.shows("1–50 of 100", "db-09900")
	b.tabTo("[name=condition]")
	b.press("Bl")
	b.shows("1–1 of 1", "db-09902", "ConfigMapNotFound")

	b.do(chromedp.Reload()) // the address holds the search
	b.until(`document.querySelector("[name=text]")?.value === "db-099" && document.querySelector("[name=condition]").value === "Blocked"`)
	b.shows("1–1 of 1")
	b.search("x")
	b.shows("No object matches")
}

func keyboardIsEnough(b *tab, _ *operator) {
	b.search("db-00000" + kb.Enter)
	b.shows("1–1 of 1")
	b.tabTo("tbody a")
	b.press(kb.Enter)
	b.until(`document.querySelector(".timeline") && document.activeElement.id === "view"`)
	b.tabTo("details:not([open]) > summary")
	b.press(kb.Enter)
	b.until(`document.activeElement.parentElement.open`)

	b.check(`!history.back()`)
	b.shows("1–1 of 1")
	b.tabTo("#pause")
	b.press(" ")
	b.shows("Paused", "Resume")
	b.tabTo("#to-overview")
	b.press(kb.Enter)
	b.shows("Controllers")
}

func refreshLeavesTheReaderBe(b *tab, o *operator) {
	b.follow(storyOfFirst, ".timeline")
	b.tabTo("details[open] > summary")
	b.press(kb.Enter + kb.Tab + kb.Enter) // shuts the newest pass, and opens the second
	b.check(`window.reading = document.activeElement`)
	const undisturbed = `document.activeElement === reading && reading.parentElement.open && document.querySelectorAll("details[open]").length === 1`

	newer := explain.Pass{ID: 4, Outcome: "Degraded"}
	o.change(func() { o.story.Passes = append([]explain.Pass{newer}, o.story.Passes...) })
	b.shows("Degraded")
	b.check(undisturbed)

	o.change(func() { o.story.Passes = []explain.Pass{{ID: 5, Outcome: "Stalled"}, newer} }) // the record drops the pass
	b.shows("Stalled")
	b.check(undisturbed)
	b.check(`document.querySelectorAll(".timeline > li").length === 3`)

	b.follow("#/objects", ".pager")
	b.search("db-0001" + kb.ArrowLeft)
	b.shows("1–10 of 10")
	o.change(func() { o.objects[10].Reason = "JustChanged" })
	b.shows("JustChanged")
	b.check(`document.activeElement.value === "db-0001" && document.activeElement.selectionStart === 6`)
}

func hostileTextStaysText(b *tab, o *operator) {
	const markup = `"'><img src=x onerror=alert(1)></svg><script>alert(1)</script>&amp;#?/`
	const hostile, shown = markup + "\u202e\x1b[2J", markup + `\u202e\u001b[2J`
	fill := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(s *string, _ randfill.Continue) { *s = hostile },
		func(s *explain.Why, _ randfill.Continue) { *s = hostile },
		func(s *explain.Problem, _ randfill.Continue) { *s = hostile },
		func(n *int, _ randfill.Continue) { *n = 1 },
		func(at *time.Time, _ randfill.Continue) { *at = time.Unix(0, 0) },
	).Fill
	o.change(func() {
		fill(&o.overview)
		fill(&o.objects)
		fill(&o.story)
	})
	inert := func() {
		b.Helper()
		b.shows(shown)
		b.check(`document.querySelectorAll("img, script").length === 2`) // the page's own
		b.check(`!/[\u202e\u001b]/.test(document.title + document.body.textContent)`)
		b.check(`[...document.querySelectorAll("a[href]")].every((a) => a.getAttribute("href").startsWith("#/"))`)
		b.check(`document.documentElement.scrollWidth <= innerWidth`)
	}
	inert()
	// The links must carry the text there and back, or the operator finds nothing.
	b.do(chromedp.Click(chromedp.CSS("tbody a")))
	b.shows("1–1 of 1")
	inert()
	b.do(chromedp.Click(chromedp.CSS("tbody a")))
	b.until(`document.querySelector(".timeline")`)
	inert()
	b.follow("#/explain?kind=%3Cimg%20src=x%3E", "main > .note")
	b.shows("nothing is known of <img src=x>")
	inert()
}

func outageIsShownAndOutlasted(b *tab, o *operator) {
	o.change(func() { o.down = true })
	b.shows("The operator cannot be reached", "kubectl port-forward", "Unreachable", "9,500 Ready")
	o.change(func() { o.down = false })
	b.shows("Live")
	b.check(`!document.querySelector(".banner")`)
}

// contrast measures the page's background, and lists the text that falls short of WCAG's 4.5:1.
const contrast = `(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (e) => ((colour) => colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : colour)(getComputedStyle(e).backgroundColor);
  const texts = [...document.querySelectorAll("body :not([aria-disabled], option, title, noscript)")].filter((e) => [...e.childNodes].some((n) => n.data?.trim()));
  const faint = texts.filter((e) => {
    const style = getComputedStyle(e);
    const pair = [e instanceof SVGElement ? style.fill : style.color, behind(e)].map((colour) => luminance(colour) + 0.05);
    return Math.max(...pair) / Math.min(...pair) < 4.5;
  });
  return { background: luminance(behind(document.body)), texts: texts.length, faint: faint.map((e) => e.textContent) };
})()`

func bothThemesAreLegible(b *tab, _ *operator) {
	type measure struct {
		Background float64  `json:"background"`
		Texts      int      `json:"texts"`
		Faint      []string `json:"faint"`
	}
	for _, theme := range []string{"light", "dark"} {
		media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media); err != nil {
			b.Fatal(err)
		}
		for fragment, selector := range views() {
			b.follow(fragment, selector)
			if got := eval[measure](b, contrast); (got.Background > 0.5) != (theme == "light") || got.Texts == 0 || len(got.Faint) > 0 {
				b.Errorf("%s in the %s theme: got %+v", fragment, theme, got)
			}
		}
	}
}
