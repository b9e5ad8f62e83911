package browser

import (
	"fmt"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// views maps the address of each view to an element that only it has.
func views() map[string]string {
	return map[string]string{"#/": ".tiles", "#/objects": ".pager", storyOfFirst: ".timeline"}
}

func everyViewSaysThatItIsStale(b *tab, o *operator) {
	const why = "The API server has said nothing about Database for 1m35s"
	o.change(func() { o.overview.Stale = why })
	for fragment, selector := range views() {
		b.follow(fragment, selector)
		b.shows(why, "may be out of date")
		b.check(`document.querySelector("#pulse").innerText === "Stale"`)
	}
	o.change(func() { o.overview.Stale = "" })
	b.until(`document.querySelector("#pulse").innerText === "Live" && !document.querySelector(".banner")`)
}

func tokenIsAskedFor(b *tab, o *operator) {
	o.change(func() { o.token = "right" })
	b.do(chromedp.Reload())
	b.shows("This operator needs a token", "/debug/settle")
	b.tabTo("[name=token]")
	b.press("righ" + kb.Enter)
	b.shows("does not accept this token")
	b.press("t" + kb.Enter)
	b.shows("Live", "9,500 Ready")
	b.check(`!location.href.includes("righ") && !document.querySelector("[name=token]")`)
}

func phoneShowsConditions(b *tab, _ *operator) {
	if _, err := chromedp.Call(b.ctx, emulation.SetDeviceMetricsOverride, emulation.SetDeviceMetricsOverrideParams{Width: 390, Height: 800, DeviceScaleFactor: 1}); err != nil {
		b.Fatal(err)
	}
	for fragment, selector := range views() {
		b.follow(fragment, selector)
		b.check(`innerWidth === 390 && document.documentElement.scrollWidth <= innerWidth`)
		b.check(`((all) => all.length && all.every((e) => e.getBoundingClientRect().right <= innerWidth))([...document.querySelectorAll(".badge, .legend a")])`)
	}
}

func placeInAListIsKept(b *tab, _ *operator) {
	b.follow("#/objects", ".pager")
	b.check(`(scrollTo(0, 1e6), window.bottom = scrollY)`)
	b.do(chromedp.Click(chromedp.CSS("[rel=next]")))
	b.shows("51–100 of 10,000")
	b.check(`scrollY === 0`)

	b.check(`(window.row = document.querySelectorAll("tbody a")[40], row.focus(), window.middle = scrollY)`)
	b.press(kb.Enter)
	b.shows("nothing is known of database/db-00090")
	b.check(`!history.back()`)
	b.shows("51–100 of 10,000")
	b.check(`scrollY === middle && document.activeElement.href === row.href`)
	b.check(`!history.back()`)
	b.shows("1–50 of 10,000")
	b.check(`scrollY === bottom && document.querySelectorAll("tbody tr").length === 50`)
}

func focusedRowDoesNotLie(b *tab, o *operator) {
	const row = `document.activeElement.closest("tr").innerText`
	b.follow("#/objects?condition=Blocked", ".pager")
	b.tabTo("tbody a")
	o.change(func() { o.objects[2].Reason = "Forbidden" })
	b.until(row + `.includes("Forbidden")`)
	o.change(func() { o.objects[2].Condition, o.objects[2].Reason = "Ready", "" })
	b.shows("of 99")
	b.check(`/db-00002.*No longer in this list/s.test(` + row + `) && !/Blocked|Forbidden/.test(` + row + `)`)
}

func conditionsAndReasonsAreFound(b *tab, _ *operator) {
	for _, c := range []struct{ text, first, count string }{
		{"Blocked", "db-00002", "1–50 of 100"},
		{"invalidversion", "db-00003", "1–50 of 100"},
		{"not found db-099", "db-09902", "1–1 of 1"},
	} {
		b.follow("#/", ".tiles")
		b.search(c.text)
		b.until(fmt.Sprintf(`document.querySelector("tbody a")?.innerText === "shop/%s"`, c.first))
		b.shows(c.count)
	}
}
