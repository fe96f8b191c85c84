// Package strict parses shell text, and refuses what the parser may have read otherwise than a shell.
package strict

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Parse refuses a heredoc that runs to the end of the text. Bash knows end lines that
// the parser does not, and runs what follows them.
func Parse(parser *syntax.Parser, text, name string) (*syntax.File, error) {
	file, err := parser.Parse(strings.NewReader(text), name)
	if err != nil || !strings.Contains(text, "<<") {
		return file, err
	}
	for node := range syntax.Preorder(file) {
		if r, ok := node.(*syntax.Redirect); ok && (r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc) && !r.ClosePos.IsValid() {
			return file, fmt.Errorf("%s:%s: cannot find the end of the heredoc", name, r.Pos())
		}
	}
	return file, nil
}
