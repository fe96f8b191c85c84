package capability

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const dpkgFolder = "/var/lib/dpkg"

type installed struct {
	Name         string `json:"name"`
	Version      string `json:"version"`
	Architecture string `json:"architecture"`
	Held         bool   `json:"held,omitempty"`
	Problem      string `json:"problem,omitempty"` // dpkg's state, if it is not "installed"
}

// readInstalled reads dpkg's status file, which is in order of name.
func readInstalled() (all []installed, err error) {
	status, err := os.Open(dpkgFolder + "/status")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("cannot read packages: this host has no dpkg, the only package database that sermo knows")
	} else if err != nil {
		return nil, err
	}
	defer status.Close()
	lines := bufio.NewScanner(status)
	lines.Buffer(make([]byte, 64<<10), 16<<20)
	for lines.Scan() {
		if line := lines.Bytes(); len(line) == 0 || !strings.ContainsRune("PVAS", rune(line[0])) {
			continue
		}
		field, value, _ := strings.Cut(lines.Text(), ": ")
		if field == "Package" {
			all = append(all, installed{Name: value})
		}
		if len(all) == 0 {
			continue
		}
		switch p := &all[len(all)-1]; field {
		case "Version":
			p.Version = value
		case "Architecture":
			p.Architecture = value
		case "Status": // such as "hold ok installed"
			p.Held = strings.HasPrefix(value, "hold ")
			if state := value[strings.LastIndexByte(value, ' ')+1:]; state != "installed" {
				p.Problem = state
			}
		}
	}
	return slices.DeleteFunc(all, func(p installed) bool { return p.Problem == "not-installed" || p.Problem == "config-files" }), lines.Err()
}

func packageList(k *call) (report, error) {
	all, err := readInstalled()
	if err != nil {
		return report{}, err
	}
	wanted := strings.ToLower(k.Resolved["name"])
	all = slices.DeleteFunc(all, func(p installed) bool { return !strings.Contains(p.Name, wanted) })
	return listed("package", all, k.number("limit")), nil
}

// filesOf returns what an installed package put on the host, with folders resolved:
// dpkg still says /lib where that has become a symlink to /usr/lib.
func filesOf(name, architecture string) (map[string]bool, error) {
	list, err := os.ReadFile(fmt.Sprintf("%s/info/%s:%s.list", dpkgFolder, name, architecture))
	if errors.Is(err, fs.ErrNotExist) {
		list, err = os.ReadFile(fmt.Sprintf("%s/info/%s.list", dpkgFolder, name))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell which files belong to %s: %w", name, err)
	}
	files, resolved := map[string]bool{}, map[string]string{}
	for line := range strings.Lines(string(list)) {
		dir, base := filepath.Split(strings.TrimSuffix(line, "\n"))
		if resolved[dir] == "" {
			if resolved[dir], err = filepath.EvalSymlinks(dir); err != nil {
				resolved[dir] = dir
			}
		}
		files[filepath.Join(resolved[dir], base)] = true
	}
	return files, nil
}
