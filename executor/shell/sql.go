package shell

import (
	"slices"
	"strings"
)

// sql judges each statement as the act sql:run. Its operands are the statement's words outside any
// brackets, and it has the option --where if a condition limits the rows.
//
// It returns the strings that the queries begin their rows with, which may be SQL for another client.
func (w *walker) sql(client, text string, mysql bool) string {
	runsRows := strings.Contains(text, `\gexec`)
	var statements [][]string
	open := [][]string{nil} // the words so far, at each level of brackets
	closeLevel := func() {
		statements = append(statements, open[len(open)-1])
		open = open[:len(open)-1]
	}
	for text != "" {
		var token string
		token, text = sqlToken(text, mysql)
		switch top := len(open) - 1; {
		case token == "":
		case token == ";":
			for len(open) > 0 {
				closeLevel()
			}
			open = append(open, nil)
		case token == "(":
			open[top] = append(open[top], token)
			open = append(open, nil)
		case token == ")" && top > 0:
			if n := len(open[top]); n == 1 || n == 3 && open[top][1] == "=" || n < 16 && slices.Contains(open[top], "analyze") {
				open[top-1] = append(open[top-1], open[top]...) // (true), (1=1) and (ANALYZE) belong to their statement
			}
			closeLevel()
		case token[0] == '$' && len(token) > 1:
			if len(open[top]) > 0 && open[top][0] == "do" {
				w.nested(func() string { return w.interpret(client, "sql", token[1:], "") })
			}
		case token[0] == '\'' && top > 0 && len(open[top]) == 0 && selectsText(open[top-1]):
			open[top-1][1] = token // what the rows begin with
		case token[0] == '\'' && buildsStatement(open):
			w.nested(func() string { return w.interpret(client, "sql", token[1:]+" "+unknown, "") })
			open[top] = append(open[top], token)
		default:
			open[top] = append(open[top], token)
		}
	}
	for len(open) > 0 {
		closeLevel()
	}
	w.sqlStatements(client, statements)
	rows := []string{unknown}
	for _, s := range statements {
		if len(s) > 1 && s[0] == "select" && s[1][0] == '\'' {
			rows = append(rows, s[1][1:]+" "+unknown)
		}
	}
	printed := strings.Join(rows, ";")
	if runsRows {
		w.nested(func() string { return w.interpret(client, "sql", printed, "") })
	}
	return printed
}

func selectsText(statement []string) bool {
	return len(statement) == 3 && statement[0] == "select" && (statement[1] == "format" || statement[1] == "concat")
}

// buildsStatement reports whether a string at this point begins SQL that the server will run.
func buildsStatement(open [][]string) bool {
	endsWith := func(level []string, tail ...string) bool {
		return slices.Equal(level[max(0, len(level)-len(tail)):], tail)
	}
	top := len(open) - 1
	return endsWith(open[top], "execute") || endsWith(open[top], "execute", "immediate") ||
		top > 0 && len(open[top]) == 0 && (endsWith(open[top-1], "execute", "format", "(") || endsWith(open[top-1], "exec", "("))
}

func (w *walker) sqlStatements(client string, statements [][]string) {
	var uncommitted []*call // row changes that a ROLLBACK would take back
	inTransaction := false
	temporary := map[string]bool{} // tables that end with the session
	commit := func() {
		for _, c := range uncommitted {
			w.check(c)
		}
		uncommitted, inTransaction = nil, false
	}
	for _, statement := range statements {
		if len(statement) == 0 {
			continue
		}
		if statement[0] == "begin" || statement[0] == "start" {
			inTransaction = true
		}
		c := &call{program: "sql:run", operands: mainClause(statement), options: []option{{"--client", client}}}
		if limitsRows(c.operands) {
			c.options = append(c.options, option{name: "--where"})
		}
		switch verb := c.operand(0); {
		case verb == "create" && (words{"temp", "temporary"}).match(c.operand(1)):
			name := onlyTable(c.operands)
			temporary[name] = name != ""
		case temporary[onlyTable(c.operands)]:
		case verb == "rollback" && len(statement) == 1:
			uncommitted, inTransaction = nil, false
		case verb == "commit" || verb == "end":
			commit()
		case inTransaction && (verb == "delete" || verb == "update"):
			uncommitted = append(uncommitted, c)
		default:
			w.check(c)
		}
	}
	commit()
}

// onlyTable returns the name that follows a statement's leading keywords, or "" if more names follow it.
func onlyTable(statement []string) string {
	keywords := []string{"create", "drop", "truncate", "delete", "update", "from", "temp", "temporary", "table", "if", "not", "exists"}
	i := slices.IndexFunc(statement, func(word string) bool { return !slices.Contains(keywords, word) })
	if i < 1 || i+1 < len(statement) && (statement[i+1] == "," || statement[i+1] == ".") {
		return ""
	}
	return statement[i]
}

// mainClause skips what may stand before the verb of a statement that does run.
func mainClause(statement []string) []string {
	switch first := statement[0]; {
	case first == "explain" && slices.Contains(statement, "analyze"), first == "with", first == "begin", first == "if", first == "for":
		verbs := []string{"select", "insert", "delete", "update", "drop", "truncate", "alter", "merge"}
		if i := slices.IndexFunc(statement, func(word string) bool { return slices.Contains(verbs, word) }); i > 0 {
			return statement[i:]
		}
	}
	return statement
}

func limitsRows(statement []string) bool {
	where := slices.Index(statement, "where")
	if where < 0 {
		return slices.Contains(statement, "limit") || slices.Contains(statement, "join")
	}
	condition := statement[where+1:]
	if i := slices.Index(condition, "returning"); i >= 0 {
		condition = condition[:i]
	}
	if len(condition) > 1 && condition[0] == "(" {
		condition = condition[1:]
	}
	if len(condition) < 8 && alwaysTrue.match(strings.Join(condition, " ")) {
		return false
	}
	return len(condition) != 3 || condition[1] != "=" || condition[0] != condition[2]
}

// alwaysTrue holds the usual ways to write a condition that every row meets.
var alwaysTrue = words{"true", "1", "id is not null", "id > 0", "id > = 0", "* like '%"}

// sqlToken cuts the first token from text. A word comes back in lower case, a comment or space as "",
// a client's own command as ";", a string after one "'", and a dollar-quoted body after one "$".
func sqlToken(text string, mysql bool) (token, rest string) {
	after := func(start int, closer string) string {
		_, rest, _ := strings.Cut(text[start:], closer)
		return rest
	}
	switch b := text[0]; {
	case strings.HasPrefix(text, "\n."): // a dot command of sqlite3
		return ";", text[len(text)-len(after(1, "\n"))-1:]
	case b <= ' ':
		return "", text[1:]
	case strings.HasPrefix(text, "--"), mysql && b == '#':
		return "", after(1, "\n")
	case mysql && strings.HasPrefix(text, "/*!"): // MySQL runs what such a comment holds
		return "", strings.TrimLeft(text[3:], "0123456789")
	case strings.HasPrefix(text, "/*"):
		return "", after(2, "*/")
	case b == '\\':
		if end := strings.IndexAny(text, ";\n"); end > 0 {
			return ";", text[end:]
		}
		return ";", ""
	case b == '\'' || b == '"' || b == '`':
		token, rest = quoted(text, text[:1], mysql)
		return "'" + token, rest
	case lower(b) == 'e' && strings.HasPrefix(text[1:], "'"):
		token, rest = quoted(text[1:], "'", true)
		return "'" + token, rest
	case b == '$':
		if end := 1 + wordLength(text[1:]); end < len(text) && text[end] == '$' {
			body, rest, _ := strings.Cut(text[end+1:], text[:end+1])
			return "$" + body, rest
		}
	}
	if n := wordLength(text); n > 0 {
		if token = strings.ToLower(text[:n]); token == "go" && strings.HasPrefix(text[n:], "\n") { // the separator in T-SQL
			token = ";"
		}
		return token, text[n:]
	}
	return text[:1], text[1:]
}

// wordLength returns the length of the identifier or number that text begins with.
func wordLength(text string) int {
	for i := range len(text) {
		if b := lower(text[i]); (b < 'a' || b > 'z') && (b < '0' || b > '9') && b != '_' && b < 0x80 {
			return i
		}
	}
	return len(text)
}

// quoted cuts a string from text, which begins with its quote.
func quoted(text, quote string, backslashes bool) (content, rest string) {
	for i := len(quote); i < len(text); i++ {
		if backslashes && text[i] == '\\' {
			i++
		} else if strings.HasPrefix(text[i:], quote) {
			return text[len(quote):i], text[i+len(quote):]
		}
	}
	return text[len(quote):], ""
}
