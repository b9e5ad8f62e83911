// Package docs_test checks that what the documentation quotes and names exists.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestPagesMatchTheRepository(t *testing.T) {
	for _, problem := range check(t, os.DirFS("..")) {
		t.Error(problem)
	}
}

func TestEachKindOfMistakeIsFound(t *testing.T) {
	block := func(code string) string { return "<!-- from: a_test.go -->\n```go\n" + code + "\n```" }
	for page, want := range map[string]string{
		block("func TestReal() {\n  // …\n}"):                 "",
		"# A `b`, c\n[x](#a-b-c) [y](a_test.go) `f[T](x)`":    "",
		"TestReal [x](https://example.com)\n```\n[x](y)\n```": "",
		"```go\none()\n```":                                   "names no file",
		"```go\none()":                                        "never closed",
		block("three()"):                                      "does not hold",
		block("func TestReal() {\ntwo()"):                     "does not hold",
		block("two()\n// …\none()"):                           "does not hold",
		"<!-- from: b.go -->\n```go\none()\n```":              "b.go",
		"`TestImagined`":                                      "no test",
		"[x](gone.md)":                                        "no file",
		"[x](README.md#gone)":                                 "no heading",
	} {
		got := check(t, fstest.MapFS{"README.md": {Data: []byte(page)}, "a_test.go": {Data: []byte("func TestReal() {\n\tone()\n\ttwo()\n}\n")}})
		if (len(got) == 0) != (want == "") || !strings.Contains(strings.Join(got, "\n"), want) {
			t.Errorf("%q: got %q, want %q", page, got, want)
		}
	}
}

var (
	source      = regexp.MustCompile(`^<!-- from: (\S+\.go) -->$`)
	testName    = regexp.MustCompile(`\bTest[A-Z]\w+`)
	testFunc    = regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	inlineCode  = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// check returns what is wrong with the pages of repo, each with its file and line.
func check(t *testing.T, repo fs.FS) (problems []string) {
	tests := testsIn(t, repo)
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/README.md"} {
		names, _ := fs.Glob(repo, pattern) // fails only for a malformed pattern
		for _, name := range names {
			report := func(line int, err error) {
				if err != nil {
					problems = append(problems, fmt.Sprintf("%s:%d: %v", name, line, err))
				}
			}
			p, err := readPage(repo, name)
			report(1, err)
			for _, b := range p.blocks {
				if b.language == "go" && !strings.HasPrefix(b.intro, "<!-- scaffolded: ") { // those are TestTutorial's
					report(b.line, b.check(repo))
				}
			}
			for i, line := range p.lines {
				for _, test := range testName.FindAllString(line, -1) {
					if !tests[test] {
						report(i+1, fmt.Errorf("there is no test %s", test))
					}
				}
			}
			for i, line := range p.prose {
				for _, match := range link.FindAllStringSubmatch(inlineCode.ReplaceAllString(line, ""), -1) {
					report(i+1, checkLink(repo, name, match[1]))
				}
			}
		}
	}
	return problems
}

func testsIn(t *testing.T, repo fs.FS) map[string]bool {
	tests := map[string]bool{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(repo, name)
		for _, match := range testFunc.FindAllSubmatch(text, -1) {
			tests[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return tests
}

type page struct {
	lines  []string
	prose  []string // lines, with those of blocks left empty
	blocks []block
}

type block struct {
	line     int
	language string
	intro    string // the last line of prose before it
	code     []string
}

func readPage(repo fs.FS, name string) (p page, err error) {
	if p.lines, err = readLines(repo, name); err != nil {
		return p, err
	}
	p.prose = make([]string, len(p.lines))
	var open *block
	var intro string
	for i, line := range p.lines {
		language, fence := strings.CutPrefix(line, "```")
		switch {
		case fence && open == nil:
			open, intro = &block{line: i + 1, language: language, intro: intro}, ""
		case fence:
			p.blocks, open = append(p.blocks, *open), nil
		case open != nil:
			open.code = append(open.code, line)
		case line != "":
			p.prose[i], intro = line, line
		}
	}
	if open != nil {
		err = fmt.Errorf("the block at line %d is never closed", open.line)
	}
	return p, err
}

// readLines returns a file's lines without indentation and alignment.
func readLines(repo fs.FS, name string) (lines []string, err error) {
	text, err := fs.ReadFile(repo, name)
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines, err
}

// check finds the block's lines, in order, in the file that it names. Only "// …" skips any.
func (b block) check(repo fs.FS) error {
	match := source.FindStringSubmatch(b.intro)
	if match == nil {
		return fmt.Errorf("the Go block names no file; put %q before it", "<!-- from: path/to/file.go -->")
	}
	rest, err := readLines(repo, match[1])
	if err != nil {
		return err
	}
	for code := append(slices.Clone(b.code), "// …"); len(code) > 0; {
		run := code[:slices.Index(code, "// …")]
		for len(rest) >= len(run) && !slices.Equal(rest[:len(run)], run) {
			rest = rest[1:]
		}
		if len(rest) < len(run) {
			return fmt.Errorf("%s does not hold the lines from %q on", match[1], run[0])
		}
		code, rest = code[len(run)+1:], rest[len(run):]
	}
	return nil
}

func checkLink(repo fs.FS, from, target string) error {
	if strings.Contains(target, ":") {
		return nil
	}
	file, anchor, _ := strings.Cut(target, "#")
	name := from
	if file != "" {
		name = path.Join(path.Dir(from), file)
	}
	if _, err := fs.Stat(repo, name); err != nil {
		return fmt.Errorf("the link to %s leads to no file", target)
	}
	if anchor == "" || path.Ext(name) != ".md" {
		return nil
	}
	p, err := readPage(repo, name)
	if err == nil && !slices.ContainsFunc(p.prose, func(line string) bool { return anchorOf(line) == anchor }) {
		err = fmt.Errorf("the link to %s leads to no heading", target)
	}
	return err
}

// anchorOf returns the anchor that GitHub gives a heading, or "" for another line.
func anchorOf(line string) string {
	if !strings.HasPrefix(line, "#") {
		return ""
	}
	title := notInAnchor.ReplaceAllString(strings.TrimLeft(line, "# "), "")
	return strings.ReplaceAll(strings.ToLower(title), " ", "-")
}
