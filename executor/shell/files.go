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
	shredding = option{name: "--shred"}
	replacing = option{name: "--replace"} // a write that takes the place of a symlink
)

// fileActs turns what a program does to files into the acts file:delete, file:write, file:move,
// file:permit and file:scan.
func (w *walker) fileActs(c *call, stdin string) {
	last := len(c.operands) - 1
	switch c.program {
	case "shred":
		w.touch("file:delete", c.operands, shredding)
	case "rmdir", "unlink":
		w.vacate(c.operands, false)
	case "rm", "rimraf":
		deep := c.program == "rimraf" || c.has("-r", "-R", "--recursive")
		if deep {
			w.touch("file:delete", c.operands, recursive)
		} else {
			w.touch("file:delete", c.operands)
		}
		w.vacate(c.operands, deep)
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
	case "sed", "perl", "yq":
		if c.has("-i", "--in-place", "--inplace") {
			w.touch("file:write", slices.Concat(c.operands, c.inner), appending)
		}
	case "dd":
		for _, operand := range c.operands {
			if file, ok := strings.CutPrefix(operand, "of="); ok {
				if file == unknown && fills(c) {
					file = "/dev/disk" + unknown
				}
				w.touch("file:write", []string{w.tilde(file)})
			}
		}
	case "ssh-keygen":
		if c.has("-t", "-N") && !c.has("-p") {
			w.touch("file:write", c.values("-f"))
		}
	case "curl":
		w.touch("file:write", c.values("-o", "--output"))
	case "wget":
		w.touch("file:write", c.values("-O", "--output-document"))
	case "cp", "mv", "ln":
		w.copy(c)
	case "rsync":
		w.rsync(c)
	case "chmod":
		if c.has("-R", "--recursive") {
			roots := c.operands[max(0, min(1, last)):]
			w.touch("file:permit", roots, recursive)
			for _, root := range roots {
				if c.has("-L") {
					w.touch("file:permit", []string{root + "/" + anyDepth + "/*"}, recursive)
				}
			}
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

// fills reports whether dd writes until its output is full, which is only ever done to a disk.
func fills(dd *call) bool {
	return slices.ContainsFunc(dd.operands, words{"if=/dev/zero", "if=/dev/*random"}.match) &&
		!slices.ContainsFunc(dd.operands, words{"count=*"}.match)
}

// copy judges what cp, mv and ln overwrite, and what mv takes away.
func (w *walker) copy(c *call) {
	sources, targets := c.operands, c.values("-t", "--target-directory")
	if last := len(sources) - 1; targets == nil && last > 0 {
		sources, targets = sources[:last], sources[last:]
	}
	if targets == nil && c.program == "ln" {
		targets = []string{"./"}
	}
	var how []option
	if c.program != "cp" {
		how = []option{replacing}
	}
	w.touch("file:write", targets, how...)
	keepsOut := how != nil && c.has("-T", "--no-target-directory") || c.program == "ln" && c.has("-n", "--no-dereference")
	if c.program == "mv" {
		w.touch("file:move", sources)
		defer w.vacate(sources, true)
	}
	for _, target := range targets { // which may be a folder
		replaced := keepsOut && w.reach(target, true) != w.reach(target, false) // a symlink that is not entered
		for _, source := range sources {
			if !w.spend(1 + len(target)) {
				return
			}
			file := target + "/" + path.Base(source)
			if !replaced && !isGlob(path.Base(source)) {
				w.touch("file:write", []string{file}, how...)
			}
			w.carryLinks(c, source, target, replaced, len(sources) == 1)
		}
	}
}

// rsync judges --delete. Mirroring a folder is routine; mirroring an empty one is a way to delete.
func (w *walker) rsync(c *call) {
	if len(c.operands) < 2 || !slices.ContainsFunc(c.args, words{"--del*"}.match) {
		return
	}
	target := c.lastOperand()
	if _, dir, remote := strings.Cut(target, ":"); remote {
		local := w.scope
		defer func() { w.scope = local }()
		w.scope = newRemoteScope(unnamedHome)
		target = w.tilde(cmp.Or(dir, "."))
	}
	if (words{"*empty*", "*blank*", "/tmp/tmp." + someName + "*"}).match(c.operands[0]) {
		w.touch("file:delete", []string{target + "/"}, recursive)
	} else if strings.HasSuffix(c.operands[0], "/") || c.operands[0] == "." { // otherwise only a folder below it is mirrored
		w.touch("file:mirror", []string{target})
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
	resolved := w.resolve(file)
	if appends {
		w.touch("file:write", []string{file}, appending)
	} else {
		w.touch("file:write", []string{file})
		delete(w.files, resolved)
	}
	if !strings.Contains(resolved, unknown) {
		w.files[resolved] = append(w.files[resolved], text)
	}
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

	between := "/"
	if slices.Contains(c.args[:len(c.args)-len(args)], "-L") || slices.Contains(expression, "-follow") {
		between = "/" + anyDepth + "/"
	}
	var names []string
	narrowed, onlyEmpty, kinds := false, false, "d,l" // of the kinds, only folders and symlinks matter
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
				paths = append(paths, root+between+leaf)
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
		case "-type":
			if i++; i < len(expression) {
				kinds = expression[i]
			}
		case "-empty":
			onlyEmpty = true
		case "-delete":
			w.touch("file:delete", found(), recursive)
			if len(names) == 0 && !narrowed && !onlyEmpty && !slices.Contains(expression, "-mindepth") && kinds == "d,l" {
				w.sweep(roots, true)
			} else if strings.ContainsAny(kinds, "dl") {
				w.sweep(found(), strings.Contains(kinds, "d"))
			}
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
