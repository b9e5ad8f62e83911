package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A Section is the generated part of a Markdown page that lies between <!-- NAME --> and <!-- /NAME -->.
type Section struct{ Page, Name string }

// Check reports whether Write would find the section.
func (s Section) Check() error {
	_, _, err := s.surroundings()
	return err
}

// Write replaces the section with text and a chart, which it saves beside the page.
func (s Section) Write(text, chart, description string) error {
	before, after, err := s.surroundings()
	if err != nil {
		return err
	}
	if chart != "" {
		image := strings.TrimSuffix(s.Page, ".md") + "-" + s.Name + ".svg"
		if err := os.WriteFile(image, []byte(chart), 0o644); err != nil {
			return err
		}
		text = fmt.Sprintf("![%s](%s)\n\n%s", description, filepath.Base(image), text)
	}
	return os.WriteFile(s.Page, fmt.Appendf(nil, "%s\n%s\n%s", before, text, after), 0o644)
}

// surroundings returns the page around the section, markers included.
func (s Section) surroundings() (before, after string, err error) {
	page, err := os.ReadFile(s.Page)
	if err != nil {
		return "", "", fmt.Errorf("%w; run this from the root of the repository", err)
	}
	opening, closing := "<!-- "+s.Name+" -->", "<!-- /"+s.Name+" -->"
	before, rest, _ := strings.Cut(string(page), opening)
	_, after, found := strings.Cut(rest, closing)
	if !found {
		return "", "", fmt.Errorf("%s lacks %s followed by %s; add them where the results belong", s.Page, opening, closing)
	}
	return before + opening, closing + after, nil
}
