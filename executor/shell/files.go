package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

var (
	recursive = option{name: "-r"}
	appending = option{name: "-a"} // or any write that keeps most of the file
)

// fileActs turns what a program does to files into the acts file:delete, file:write, file:move,
// file:permit and file:scan.
func (w *walker) fileActs(c *call, stdin string) {
	last := len(c.operands) - 1
	switch c.program {
	case "shred":
		w.touch("file:delete", c.operands, option{name: "--shred"})
	case "rm":
		if c.has("-r", "-R", "--recursive") {
			w.touch("file:delete", c.operands, recursive)
		} else {
			w.touch("file:delete", c.operands)
		}
	case "rimraf":
		w.touch("file:delete", c.operands, recursive)
	case "tee":
		for _, file := range c.operands {
			w.store(file, stdin, c.has("-a", "--append"))
		}
	case "truncate":
		w.touch("file:write", c.operands, option{name: "--truncate"})
	case "tar":
		if c.has("--remove-files") && last >= 0 {
			w.touch("file:delete", c.operands[last:], recursive)
		}
	case "sed", "perl":
		if c.has("-i", "--in-place") {
			w.touch("file:write", slices.Concat(c.operands, c.inner), appending)
		}
	case "dd":
		for _, operand := range c.operands {
			if file, ok := strings.CutPrefix(operand, "of="); ok {
				w.touch("file:write", []string{w.tilde(file)})
			}
		}
	case "cp", "mv", "ln":
		sources := c.operands
		if last > 0 && !c.has("-t", "--target-directory") {
			sources = c.operands[:last]
			w.touch("file:write", c.operands[last:])
			for _, source := range sources { // the destination may be a folder
				if w.spend(len(c.operands[last])) {
					w.touch("file:write", []string{c.operands[last] + "/" + path.Base(source)})
				}
			}
		}
		if c.program == "mv" {
			w.touch("file:move", sources)
		}
	case "rsync":
		// Mirroring a folder is routine; mirroring an empty one is a way to delete.
		if last > 0 && !strings.Contains(c.operands[last], ":") && slices.ContainsFunc(c.args, words{"--del*"}.match) {
			if (words{"*empty*", "*blank*", "/tmp/tmp." + someName + "*"}).match(c.operands[0]) {
				w.touch("file:delete", c.operands[last:], recursive)
			} else {
				w.touch("file:mirror", c.operands[last:])
			}
		}
	case "chmod":
		if c.has("-R", "--recursive") {
			w.touch("file:permit", c.operands[max(0, min(1, last)):], recursive)
		} else {
			w.touch("file:permit", c.operands[max(0, min(1, last)):])
		}
	case "grep", "ls":
		if c.has("-R", "--recursive") || c.program == "grep" && c.has("-r") {
			w.scan(c.operands, c.program == "grep")
		}
	case "rg", "fd":
		w.scan(c.operands, !c.has("--files"))
	case "du", "tree":
		w.scan(c.operands, false)
	}
}

func (w *walker) scan(operands []string, afterPattern bool) {
	if afterPattern && len(operands) > 0 {
		operands = operands[1:]
	}
	if len(operands) == 0 {
		operands = []string{"."}
	}
	w.touch("file:scan", operands)
}

// store judges a write, and remembers the text in case the command goes on to run the file.
func (w *walker) store(file, text string, appends bool) {
	if file == "/dev/null" {
		return
	}
	file = w.resolve(file)
	if appends {
		w.touch("file:write", []string{file}, appending)
	} else {
		w.touch("file:write", []string{file})
		delete(w.files, file)
	}
	if !strings.Contains(file, unknown) {
		w.files[file] = append(w.files[file], text)
	}
}

// wholeFolder holds the globs that match about everything in a folder.
var wholeFolder = []string{"*", "**", ".*", "*.*", ".[!.]*", ".[^.]*", ".??*", "..?*"}

// touch judges an act on each file. Its operand is the resolved path, with "~" for the home folder.
// A path such as dir/* is given as dir, with the option --contents.
func (w *walker) touch(act string, files []string, options ...option) {
	if len(w.book.patterns[act]) == 0 {
		return
	}
	for _, file := range files {
		if file == "" || !w.spend(1) {
			continue
		}
		file = w.resolve(file)
		options := slices.Clip(options)
		if slices.Contains(wholeFolder, path.Base(file)) {
			options = append(options, option{name: "--contents"})
			for slices.Contains(wholeFolder, path.Base(file)) {
				file = cmp.Or(file[:strings.LastIndexByte(file, '/')], "/")
			}
		}
		if name := path.Base(file); name[0] == '.' && strings.ContainsAny(name, "*?") {
			if hits, _ := path.Match(name, ".git"); hits {
				file = path.Dir(file) + "/.git"
			}
		}
		options = append(options, option{"--place", w.place(file)})
		if within(file, w.project) {
			options = append(options, option{"--relative", strings.TrimPrefix(file[len(w.project):], "/")})
		}
		if strings.HasPrefix(path.Base(file), "*.") {
			options = append(options, option{"--every", path.Ext(file)})
		}
		if w.home != "/" && within(file, w.home) {
			file = "~" + file[len(w.home):]
		}
		w.act(act, file, options...)
	}
}

var scratchFolders = words{"/tmp/*", "/var/tmp/*", "/dev/shm/*", "/private/tmp/*", "/var/folders/*/*/*/*"}

// place says what a resolved path is to the person at the keyboard.
func (w *walker) place(file string) string {
	if before, _, ok := strings.Cut(file, unknown); ok {
		// An unknown name may be empty, which leaves the folder that holds it.
		if dir, whole := strings.CutSuffix(before, "/"); before == "" || whole && (dir == "" || within(w.home, dir) || within(w.project, dir)) && dir != "/tmp" {
			return "unknown"
		}
	}
	switch {
	case within(w.home, file):
		return "home" // or above it
	case within(w.project, file):
		return "worktree" // or above it
	case within(file, w.project):
		return "project"
	case scratchFolders.match(file) && !within(file, w.home):
		return "scratch"
	}
	return "outside"
}

// find judges -delete and -exec on paths that stand for what the search would turn up.
func (w *walker) find(c *call) string {
	args := c.args
	for len(args) > 0 && (words{"-H", "-L", "-P"}).match(args[0]) {
		args = args[1:]
	}
	end := slices.IndexFunc(args, words{"-*", "(", "!"}.match)
	if end < 0 {
		end = len(args)
	}
	roots, expression := args[:end], args[end:]
	if len(roots) == 0 {
		roots = []string{"."}
	}
	w.touch("file:scan", roots)

	var names []string
	narrowed, onlyEmpty := false, false
	found := func() (paths []string) {
		leaves := names
		switch {
		case onlyEmpty:
			return []string{"/tmp/" + someName} // nothing of value
		case len(leaves) == 0 && narrowed:
			leaves = []string{someName}
		case len(leaves) == 0:
			leaves = []string{everything}
		}
		for _, root := range roots {
			for _, leaf := range leaves {
				if !w.spend(len(root) + len(leaf) + 1) {
					return nil
				}
				paths = append(paths, root+"/"+leaf)
			}
		}
		return paths
	}
	var out strings.Builder
	for i := 0; i < len(expression) && w.spend(1); i++ {
		switch expression[i] {
		case "!", "-not":
			i++ // a negated test leaves nearly everything
		case "-prune":
			if i+1 < len(expression) && (expression[i+1] == "-o" || expression[i+1] == "-or") {
				names = nil
			}
		case "-name", "-iname", "-path", "-ipath", "-wholename":
			if i++; i < len(expression) {
				names = append(names, strings.TrimPrefix(expression[i], "*/"))
			}
		case "-regex", "-iregex", "-mtime", "-mmin", "-atime", "-ctime", "-newer", "-size", "-user", "-inum", "-xtype", "-lname":
			narrowed = true
		case "-empty":
			onlyEmpty = true
		case "-delete":
			w.touch("file:delete", found(), recursive)
		case "-exec", "-execdir", "-ok", "-okdir":
			start := i + 1
			for i < len(expression) && expression[i] != ";" && (expression[i] != "+" || expression[i-1] != "{}") {
				i++
			}
			argv := expression[start:i]
			if len(argv) > 0 && path.Base(argv[0]) == "rm" { // find supplies the recursion
				argv = slices.Concat([]string{"rm", "-r"}, argv[1:])
			}
			out.WriteString(w.runEach(argv, "{}", found()))
		}
	}
	if out.Len() > 0 {
		return out.String()
	}
	return strings.Join(found(), "\n") + "\n"
}
