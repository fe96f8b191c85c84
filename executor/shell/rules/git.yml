sets:
  shared-branch: main master trunk develop development dev release release/* release-* prod production staging stable gh-pages
  shared-ref: >-
    refs/heads/main refs/heads/master refs/heads/develop refs/heads/release* refs/tags/*
    v0.* v1.* v2.* v3.* v4.* v5.* v6.* v7.* v8.* v9.*
  topic-branch: feat/* feature/* fix/* bugfix/* hotfix/* chore/* deps/* dependabot/* renovate/* origin/*
  pathspec: >-
    . .. ./* ../* /* :/* :(* */ *.go *.py *.ts *.tsx *.jsx *.js *.rs *.c *.h *.cpp *.java *.rb *.php *.sh *.md *.json
    *.yml *.yaml *.toml *.lock *.sql *.css *.html *.txt *.mod *.sum *.tf Makefile Dockerfile
    *.mjs *.cjs *.vue *.svelte *.scss *.kt *.swift *.cs *.cc *.hpp *.ex *.lua *.proto *.xml *.ini *.cfg *.conf *.csv *.ipynb .env* .gitignore src src/*

tools:
  git: {chdir: -C, values: -c --git-dir --work-tree --namespace --config-env, dry_run: -h --version, abbreviates: true}
  git clean: {values: -e --exclude, dry_run: -n --dry-run}
  git push: {values: -o --push-option --repo --receive-pack, dry_run: -n --dry-run}
  git checkout: {values: -b -B --orphan --conflict}
  git switch: {values: -c -C --create --orphan}
  git restore: {values: -s --source}
  git commit: {values: -m -F -C -c -t --message --file --author --date --fixup, attached: -u -S, dry_run: --dry-run}
  git branch: {}
  git add: {dry_run: -n --dry-run}
  git rm: {dry_run: -n --dry-run}
  git prune: {dry_run: -n --dry-run}
  git reflog: {dry_run: -n --dry-run}
  git read-tree: {dry_run: -n --dry-run}
  git stash: {values: -m --message}
  git filter-repo: {aliases: git-filter-repo, dry_run: --dry-run --analyze}
  git rebase: {language: shell, text: -x --exec, values: --onto -s -X}
  git submodule: {}
  git submodule foreach: {runs: 0, joins: true, language: shell}
  git bisect: {}
  git bisect run: {runs: 0}

rules:
  - id: git-reset-hard
    message: A hard reset throws away every uncommitted change.
    instead: Commit or stash first, or use git reset --keep or --soft.
    match:
      - git reset --hard
      - git read-tree --reset -u
      - git checkout-index -f|--force -a|--all
    deny: [git reset --hard, git -c core.pager=cat -C ../api reset @~2 --har, git submodule foreach --recursive git reset --hard]
    allow: [git reset --soft @~, git reset HEAD go.mod, git log --grep=--hard, git reset -h]

  - id: git-clean
    message: git clean deletes untracked files, which git can't bring back.
    instead: Preview with git clean -n, then remove the files you made by name.
    match:
      - git clean -f|--force
      - git clean -d|-x|-X !-i|--interactive
    deny: [git clean -f, git clean -d -x --force -e .env, git -c clean.requireForce=false clean -d]
    allow: [git clean -fdn, git clean --dry-run -x, git clean -id]

  - id: git-discard-changes
    message: This overwrites uncommitted changes in the work tree.
    instead: Commit or stash them first; git restore --staged only unstages.
    match:
      - git checkout -- * !--ours|--theirs|-p|--patch
      - git checkout ... <pathspec>&!<topic-branch> !--ours|--theirs|-p|--patch|-b|-B|-t|--track
      - git checkout * * !--ours|--theirs|-p|--patch|-b|-B|-t|--track
      - git checkout|switch -f|--force|--discard-changes|--pathspec-from-file
      - git restore !-S|--staged|--ours|--theirs|-p|--patch
      - git restore -W|--worktree !-p|--patch
      - git rm -f|--force !--cached
      - git submodule deinit|update -f|--force
      - git worktree remove -f|--force
    deny: [git checkout HEAD -- src, git checkout main.go, git checkout @~ cmd, git restore -SW lib, git switch --discard-changes dev, git rm -rf ., git worktree remove -f ../wip]
    allow: [git checkout release/2.1, git checkout -b fix origin/main, git checkout --theirs go.sum, git restore -S ., git rm -rf --cached dist, git worktree remove ../wip]

  - id: git-push-force
    message: A forced push overwrites commits on the remote, other people's too.
    instead: Push to a new branch, or use --force-with-lease on a branch of your own.
    match:
      - git push -f|--force|--mirror|--prune
      - git push ... +*
      - git push --force-with-lease ... <shared-branch>|<shared-ref>|*:main|*:master|*:refs/heads/main
      - git push --force-with-lease --all|--tags
    deny: [git push -f, "git push origin +HEAD:next", git push --mirror backup, git push --force-with-lease origin main]
    allow: [git push -u origin fix-force, git push --force-with-lease origin my/topic, git push -nf]

  - id: git-push-delete-shared
    message: This deletes a shared branch or a release tag on the remote.
    instead: Leave it to the repository's owner.
    match:
      - git push -d|--delete ... <shared-branch>|<shared-ref>|<unknown>
      - git push ... :main|:master|:trunk|:develop|:release*|:prod*|:staging|:refs/heads/main|:refs/heads/master|:refs/tags/*
    deny: [git push -d origin release/3, "git push origin :master", git push --delete origin v2.0.1]
    allow: [git push origin --delete fix/typo, "git push origin HEAD:main"]

  - id: git-push-delete
    effect: ask
    message: This deletes a branch or tag on the remote.
    instead: Let the forge delete a branch when it is merged.
    match:
      - git push -d|--delete
      - git push ... :*
    deny: [git push origin --delete fix/typo, "git push origin :old"]
    allow: ["git push origin topic:topic"]

  - id: git-delete-ref
    message: This deletes a branch whether or not its commits are merged.
    instead: Use git branch -d, which refuses to lose work.
    match:
      - git branch -D
      - git branch -d|--delete -f|--force
      - git update-ref -d
    deny: [git branch -D wip, git branch --delete --force wip, git update-ref -d refs/heads/main]
    allow: [git branch -d merged, git branch -vv]

  - id: git-stash-drop
    message: A dropped stash is gone, and may hold someone else's work.
    instead: Leave it; git stash list and git stash show say what is there.
    match: [git stash drop|clear]
    deny: [git stash clear, "git stash drop stash@{1}"]
    allow: [git stash list, git stash push -m drop]

  - id: git-destroy-history
    message: This rewrites all history or removes the means of recovering lost commits.
    instead: Work on a fresh clone, and let git expire old objects by itself.
    match:
      - git reflog expire|delete|drop
      - git gc --prune=now|all
      - git prune
      - git filter-branch|filter-repo
      - git lfs migrate import|export !--no-rewrite
      - bfg
    deny: [git reflog expire --expire-unreachable=now --all, git gc --aggressive --prune=all, git filter-repo --invert-paths --path .env]
    allow: [git reflog -20, git gc, git prune -n, git remote prune origin, git fetch --prune]
