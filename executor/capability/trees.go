package capability

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An unpacked tree is a package, checkout or environment that its tool takes for
// whole as long as it is there. A file deleted from one is never fetched again.
var (
	// treeFolder matches the names that package managers give such trees; Go's are NAME@v1.2.3.
	treeFolder = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(node_modules|(site|dist)-packages|archive-v\d+|.+@v\d+\.\d.*)$`)
	})
	// treeMarks are the names that stand at the top of one.
	treeMarks = strings.Fields(`.git .hg .svn HEAD .cargo-ok .rustc_info.json Cargo.toml go.mod package.json composer.json
		pyvenv.cfg pyproject.toml setup.py conda-meta INSTALLATION_COMPLETE DO_NOT_BUILD_HERE LICENSE LICENSE.txt LICENSE.md COPYING`)
)

// isTree reports whether a folder, with this name and these entries, is an unpacked tree.
func isTree(name string, entries []fs.DirEntry) bool {
	return treeFolder().MatchString(name) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return slices.Contains(treeMarks, entry.Name()) || strings.HasSuffix(entry.Name(), ".dist-info")
	})
}

// checkNotInTree refuses a folder of a cache that is, or lies in, an unpacked tree.
// Above the cache only names count: a project may hold a cache, but a folder named
// plainly "cache" in an installed package is some of its source.
func checkNotInTree(dir, cache string) error {
	sure := slices.Contains([]string{".cache", "__pycache__"}, filepath.Base(cache)) || tagged(cache)
	for at := dir; at != "/" && (within(at, cache) || !sure); at = filepath.Dir(at) {
		var entries []fs.DirEntry
		if within(at, cache) {
			var err error
			if entries, err = os.ReadDir(at); err != nil {
				return fmt.Errorf("cannot list %q: %w", at, err)
			}
		}
		if isTree(filepath.Base(at), entries) {
			return fmt.Errorf("cannot prune %q: %q is an unpacked tree, which is of use only whole\nclean it with the tool that made it", dir, at)
		}
	}
	return nil
}
