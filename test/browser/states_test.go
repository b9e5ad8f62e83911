package browser

import (
	"fmt"

	"github.com/chromedp/chromedp"

	"github.com/settle-k8s/settle/internal/observe/explain"
)

func dryRunIsMarked(b *tab, o *operator) {
	o.change(func() { o.overview.DryRun, o.story.Passes[0].Writes[0].DryRun = true, true })
	for fragment, selector := range views() {
		b.follow(fragment, selector)
		b.shows("Dry run.", "persists nothing")
	}
	b.follow(storyOfFirst, ".timeline")
	b.shows("StatefulSet shop/db-00000 changed dry run", "spec.replicas 5 → 3")
}

func standbySaysWhoLeads(b *tab, o *operator) {
	const note = "This replica does not run it. It belongs to the Lease database-operator, which replica-1 holds; ask there."
	o.change(func() {
		o.overview.Lease = &explain.Lease{Name: "database-operator", Shards: 1, Waiting: "replica-1 holds it"}
		o.story = explain.Story{
			Object: explain.Object{Controller: "database", Object: o.story.Object.Object},
			Notes:  []string{note}, Next: explain.Next{Why: "here only if this replica takes that Lease"},
		}
	})
	b.follow(storyOfFirst, "article")
	b.shows(note, "No pass is on record.", "It runs next here only if")
	b.check(`!document.querySelector(".badge")`)
	b.follow("#/", ".tiles")
	b.shows("Standby", "replica-1 holds it")
}

func taskHasAStory(b *tab, o *operator) {
	task := explain.Object{Controller: "backups", Condition: "Ready"}
	o.change(func() {
		o.objects = append(o.objects, task)
		o.story = explain.Story{Object: task, Passes: []explain.Pass{{ID: 1, Outcome: "Ready", Causes: []explain.Cause{{Why: explain.WhyRecheck}}}}}
	})
	b.do(chromedp.Click(chromedp.CSS(`a[href$="controller=backups"]`)))
	b.shows("1–1 of 1", "task")
	b.do(chromedp.Click(chromedp.CSS("tbody a")))
	b.shows("Task backups", "A recheck fell due")
}

func failuresSayWhy(b *tab, o *operator) {
	colours := map[string]bool{}
	for _, c := range []struct{ condition, reason, message string }{
		{"Stalled", "InvalidVersion", "there is no version 99"},
		{"Degraded", "Error", "the quota is used up"},
	} {
		b.follow("#/", ".tiles")
		o.change(func() {
			o.story.Condition, o.story.Reason, o.story.Message = c.condition, c.reason, c.message
			last := &o.story.Passes[0]
			last.Outcome, last.Reason, last.Message = c.condition, c.reason, c.message
			last.Writes[0].Result, last.Writes[0].Error = explain.Failed, "the server said no"
			last.Causes[0].Managers = nil
		})
		b.follow(storyOfFirst, ".timeline")
		b.shows(c.condition+": "+c.reason+": "+c.message, "the server said no", "was changed by an unknown writer")
		b.check(fmt.Sprintf(`document.querySelector(".title .badge").innerText === %q && document.querySelector(".standing").innerText.includes(%q)`, c.condition, c.message))
		colours[eval[string](b, `getComputedStyle(document.querySelector(".title .badge")).color`)] = true
	}
	if len(colours) != 2 {
		b.Errorf("Stalled and Degraded have the colours %v", colours)
	}
}

func eachDiagnosisIsShown(b *tab, o *operator) {
	var all []explain.Diagnosis
	var texts []string
	for _, problem := range []explain.Problem{explain.ChildRewritten, explain.FieldFight, explain.NeverSettles, explain.ChangeIgnored, explain.StuckPass, explain.StuckFinalizer} {
		d := explain.Diagnosis{Problem: problem, Controller: "database", Object: inShop("Database", "db-00000"), Message: "it has " + string(problem), Fix: "end " + string(problem)}
		if problem == explain.ChangeIgnored {
			d.Object = explain.Ref{Kind: "Database"} // of the whole controller, so it has no story to link to
		}
		all, texts = append(all, d), append(texts, d.Message, "Fix: "+d.Fix)
	}
	o.change(func() { o.overview.Diagnoses, o.story.Diagnoses = all, all })
	b.follow(storyOfFirst, ".timeline")
	b.shows(texts...)
	b.follow("#/", ".tiles")
	b.shows(texts...)
	b.check(`document.querySelectorAll(".diagnoses a").length === 5`)
	b.do(chromedp.Click(chromedp.CSS(".diagnoses a")))
	b.shows("Recent passes")
}

func fiftyChildrenAreFolded(b *tab, o *operator) {
	o.change(func() {
		for i := range 48 {
			o.story.Children = append(o.story.Children, inShop([]string{"Pod", "ConfigMap"}[i%2], fmt.Sprint("member-", i)))
		}
	})
	b.follow(storyOfFirst, ".graph")
	b.shows("24 objects")
	b.check(`document.querySelector(".graph").getBoundingClientRect().height < 300`)
	b.do(chromedp.Click(chromedp.CSS(".all summary")))
	b.shows("Pod shop/member-0", "ConfigMap shop/member-47")
	b.check(`document.querySelectorAll(".all li").length === 50`)
}
