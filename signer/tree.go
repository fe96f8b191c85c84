// Package signer holds the parts of the signed log that its writer and its
// verifier share: the Merkle tree, the keys, the signed notes and the layout of
// the files. docs/audit.md specifies all four.
package signer

import (
	"errors"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"
)

// Format is the version of the log's format.
const Format = 1

// Tree is the right edge of an RFC 6962 tree: enough to add a leaf and to find
// the root, in constant space. The zero value is the empty tree.
type Tree struct {
	Size uint64
	// Edge[i] is the root of a complete subtree of 2^i leaves if bit i of Size is set.
	Edge [64]tlog.Hash
}

// Add appends a leaf, at an average cost of one hash.
func (t *Tree) Add(leaf tlog.Hash) {
	level := 0
	for ; t.Size>>level&1 == 1; level++ {
		leaf = tlog.NodeHash(t.Edge[level], leaf)
	}
	t.Edge[level] = leaf
	t.Size++
}

// Root returns the tree head of RFC 6962, section 2.1. The tree must not be empty.
func (t *Tree) Root() tlog.Hash {
	level := bits.TrailingZeros64(t.Size)
	root := t.Edge[level]
	for level++; t.Size>>level != 0; level++ {
		if t.Size>>level&1 == 1 {
			root = tlog.NodeHash(t.Edge[level], root)
		}
	}
	return root
}

// Frontier spells out the edge, smallest subtree first.
func (t *Tree) Frontier() (frontier []string) {
	for rest := t.Size; rest != 0; rest &= rest - 1 {
		frontier = append(frontier, t.Edge[bits.TrailingZeros64(rest)].String())
	}
	return frontier
}

// TreeAt is the inverse of Frontier.
func TreeAt(size uint64, frontier []string) (t Tree, err error) {
	if len(frontier) != bits.OnesCount64(size) {
		return t, errors.New("the frontier does not fit the size of the tree")
	}
	t.Size = size
	for _, text := range frontier {
		if t.Edge[bits.TrailingZeros64(size)], err = tlog.ParseHash(text); err != nil {
			return t, err
		}
		size &= size - 1
	}
	return t, nil
}
