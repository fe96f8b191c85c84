package shell

import "strings"

// A token is a name, a string's content or one punctuation mark of an interpreter's program.
type token struct {
	text     string
	isString bool
}

func (t token) is(text string) bool { return !t.isString && t.text == text }

// lex splits a program in Python, JavaScript or the Perl family (with Ruby and PHP), dropping comments.
func lex(language, text string) (tokens []token) {
	comment := "#"
	if language == "javascript" || language == "mongo" {
		comment = "//"
	}
	for text != "" {
		switch b := text[0]; {
		case b == ' ' || b == '\t' || b == '\r':
			text = text[1:]
		case strings.HasPrefix(text, comment):
			_, text, _ = strings.Cut(text, "\n")
			tokens = append(tokens, token{text: "\n"})
		case b == '\'' || b == '"' || b == '`':
			quote := text[:1]
			if language == "python" && strings.HasPrefix(text, quote+quote+quote) {
				quote = text[:3]
			}
			var content string
			content, text = quoted(text, quote, true)
			literal := token{unescape(content, `'"\`), true}
			if b == '`' && language == "perl" {
				tokens = append(tokens, token{text: "system"}, token{text: "("}, literal, token{text: ")"})
			} else {
				tokens = append(tokens, literal)
			}
		default:
			n := max(1, wordLength(text))
			tokens, text = append(tokens, token{text: text[:n]}), text[n:]
		}
	}
	return tokens
}

// code judges the plain uses in a program: deleting files, running commands and querying databases with
// arguments that are written out. Every function call is also the act code:call.
func (w *walker) code(language, text string) {
	tokens := lex(language, text)
	variables := map[string][]string{}
	usesSubprocess := strings.Contains(text, "subprocess")
	throwawayDatabase := strings.Contains(text, ":memory:")
	for i, t := range tokens {
		if t.is("for") || t.is("[") { // a comprehension uses its variable before it names it
			w.bindGlob(tokens[i:], variables)
		}
		if t.isString || i+1 == len(tokens) || wordLength(t.text) == 0 {
			continue
		}
		next := tokens[i+1]
		if next.is("=") {
			variables[t.text] = w.codeValues(tokens[i+2:], variables, false)
			continue
		}
		start := i + 1
		if next.is("(") {
			start++
		} else if language != "perl" || !next.isString && !next.is("glob") {
			continue
		}
		args := func() []string { return w.codeValues(tokens[start:], variables, true) }
		receiver := ""
		if i > 1 && tokens[i-1].is(".") {
			receiver = tokens[i-2].text
		}
		switch t.text {
		case "rmtree", "rm_rf", "rm_r", "remove_tree", "remove_dir", "rmSync", "rmdirSync", "removeSync", "rimraf", "rm":
			w.touch("file:delete", []string{w.codePath(args())}, recursive)
		case "unlink", "unlinkSync":
			w.touch("file:delete", []string{w.codePath(args())})
			w.touch("file:delete", []string{w.codePath(w.receiverValues(tokens[:i], variables))})
		case "system", "popen", "Popen", "execSync", "execFileSync", "spawn", "spawnSync", "shell_exec", "passthru",
			"check_call", "check_output", "getoutput":
			w.codeCommand(args())
		case "run", "call":
			if usesSubprocess {
				w.codeCommand(args())
			}
		case "exec": // also a method of regular expressions and databases
			if language != "python" && (words{"", ")", "cp", "child*"}).match(receiver) {
				w.codeCommand(args())
			}
		case "open", "writeFileSync":
			if values := args(); len(values) > 1 && (t.text != "open" || (words{"w", "wb", "w+"}).match(values[len(values)-1])) {
				w.touch("file:write", []string{w.codePath(values[:len(values)-1])})
			}
		case "write_text", "write_bytes":
			w.touch("file:write", []string{w.codePath(w.receiverValues(tokens[:i], variables))})
		case "execute", "executescript", "query":
			if values := args(); len(values) > 0 && !throwawayDatabase {
				w.interpret(language, "sql", values[0], "")
			}
		case "runCommand", "adminCommand":
			if start+1 < len(tokens) && tokens[start].is("{") {
				w.act("code:call", tokens[start+1].text, option{"--language", language})
			}
		case "remove":
			if receiver == "os" {
				w.touch("file:delete", []string{w.codePath(args())})
			}
		}
		options := []option{{"--language", language}}
		if hasNoFilter(tokens[start:]) {
			options = append(options, option{name: "--empty"})
		}
		if receiver == ")" && i > 3 && tokens[i-3].is("(") {
			options = append(options, option{"--after", tokens[i-4].text})
		}
		w.act("code:call", t.text, options...)
	}
}

// bindGlob gives the variable its pattern, if the line that tokens begin with has "for NAME in ...glob(PATTERN)".
func (w *walker) bindGlob(tokens []token, variables map[string][]string) {
	const longest = 32
	in := 0
	for i, t := range tokens[:min(len(tokens), longest)] {
		switch {
		case t.is("\n"):
			return
		case t.is("in"):
			in = i
		case in > 0 && (t.is("glob") || t.is("rglob")):
			variables[tokens[in-1].text] = w.codeValues(tokens[in+1:], variables, false)
			return
		}
	}
}

// hasNoFilter reports whether a call's arguments are none, or begin with {}.
func hasNoFilter(args []token) bool {
	return len(args) > 0 && args[0].is(")") || len(args) > 1 && args[0].is("{") && args[1].is("}")
}

// codeValues returns the strings in the expression that tokens begin with, and unknown for each
// variable that holds something else. For a call's arguments it stops at the options.
func (w *walker) codeValues(tokens []token, variables map[string][]string, isCall bool) (values []string) {
	const longest = 64
	depth := 0
	for i, t := range tokens[:min(len(tokens), longest)] {
		var next token
		if i+1 < len(tokens) {
			next = tokens[i+1]
		}
		switch {
		case !w.spend(1):
			return nil
		case i > 1 && tokens[i-2].is("require"), i > 1 && tokens[i-2].is("__import__"): // a module's name
		case t.text == "HOME", t.is("home"), t.is("homedir"):
			values = append(values, w.home)
		case t.isString:
			values = append(values, t.text)
		case t.is("getcwd"), t.is("cwd") && next.is("("):
			values = append(values, ".")
		case t.is("mkdtemp"), t.is("mkdtempSync"), t.is("TemporaryDirectory"), t.is("gettempdir"), t.is("tmpdir") && next.is("("):
			return []string{"/tmp/" + someName}
		case t.is("("), t.is("["):
			depth++
		case t.is(")"), t.is("]"):
			if depth--; depth < 0 {
				return values
			}
		case depth == 0 && (t.is(";") || t.is("\n") && !isCall || t.is("{") && i > 0 && tokens[i-1].is(",") || next.is("=")):
			return values
		case wordLength(t.text) == 0, next.is("("), next.is("["), next.is("{"), next.isString:
		case variables[t.text] != nil && len(values) < longest:
			values = append(values, variables[t.text]...)
		case !next.is("."):
			values = append(values, unknown)
		}
	}
	return values
}

// receiverValues is codeValues for the expression that a method is called on, which tokens end with.
func (w *walker) receiverValues(tokens []token, variables map[string][]string) []string {
	const longest = 32
	start, depth := len(tokens), 0
	for ; start > 0 && len(tokens)-start < longest; start-- {
		t := tokens[start-1]
		if t.is(")") {
			depth++
		} else if t.is("(") {
			depth--
		}
		if depth < 0 || depth == 0 && (t.is("\n") || t.is(";") || t.is(":") || t.is("=")) {
			break
		}
	}
	return w.codeValues(tokens[start:], variables, false)
}

// codePath joins the pieces of a path, as os.path.join would.
func (w *walker) codePath(values []string) string {
	file := strings.Join(values, "/")
	if len(values) == 0 || !w.spend(len(file)) || strings.HasPrefix(file, "{") || strings.HasPrefix(file, "$") {
		return unknown
	}
	return w.tilde(file)
}

// codeCommand judges a command given as one string for a shell, or as a list of arguments.
func (w *walker) codeCommand(values []string) {
	if len(values) == 0 {
		return
	}
	w.subshell(func() {
		if strings.Contains(values[0], " ") {
			w.scriptIfShell(strings.Join(values, " "))
		} else {
			w.run(values, "")
		}
	})
}
