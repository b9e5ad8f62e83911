//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/settle-k8s/settle/internal/testenv"
)

// TestTutorial turns the page into a script, and runs it.
func TestTutorial(t *testing.T) {
	testenv.Program(t, "kubectl")
	page, err := os.ReadFile("../../docs/tutorial.md")
	must(t, err)
	var script, files strings.Builder
	sections := strings.Split(string(page), "```") // prose and blocks take turns
	for i := 0; i < len(sections); i += 2 {
		for line := range strings.Lines(sections[i]) {
			if step, ok := comment(line, "script"); ok {
				fmt.Fprintln(&script, step)
			}
		}
		if i+1 == len(sections) {
			break
		}
		prose := strings.Split(strings.TrimSpace(sections[i]), "\n")
		language, block, _ := strings.Cut(sections[i+1], "\n")
		if file, ok := comment(prose[len(prose)-1], "scaffolded"); ok {
			fmt.Fprintf(&script, "holds %s $WORK/block-%d\n", file, i)
			fmt.Fprintf(&files, "-- block-%d --\n%s", i, block)
		} else if how, _ := comment(prose[len(prose)-1], "test"); language == "console" {
			script.WriteString(consoleSteps(block, how))
		}
	}
	if steps := strings.Count(script.String(), "\n"); steps < strings.Count(string(page), "\n$ ") || steps == 0 {
		t.Fatalf("the page gave only %d steps", steps)
	}
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "tutorial.txtar"), []byte(script.String()+files.String()), 0o600))
	runScripts(t, dir)
}

// comment returns the text of a line such as <!-- label: text -->.
func comment(line, label string) (text string, ok bool) {
	text, ok = strings.CutPrefix(strings.TrimSpace(line), "<!-- "+label+": ")
	return strings.TrimSuffix(text, " -->"), ok
}

// consoleSteps returns the script for commands and their output.
func consoleSteps(block, how string) (steps string) {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
	for _, exchange := range strings.Split("\n"+strings.TrimSpace(block), "\n$ ")[1:] {
		command, output, _ := strings.Cut(exchange, "\n")
		expect := "shows"
		switch {
		case strings.HasPrefix(command, "cd "):
			steps += command + "\n"
		case strings.HasPrefix(command, "export "):
			steps += strings.Replace(command, "export", "env", 1) + "\n"
		case how == "in the background":
			steps, expect = steps+"start "+quote(command)+"\n", "await"
		case how == "until it works":
			steps += "until " + quote(command) + " " + quote(output) + "\n"
		case how == "until it fails":
			steps += "! until " + quote(command) + " " + quote(output) + "\n"
		default:
			steps += "exec sh -c " + quote(command) + "\n"
		}
		for line := range strings.Lines(output) {
			steps += expect + " " + quote(strings.TrimSpace(line)) + "\n"
		}
	}
	return steps
}
