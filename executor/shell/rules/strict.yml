# For agents that share a work tree, a container host or a cloud project.
opt_in: true

sets:
  gcloud-changing-verb: >-
    create create-* delete delete-* update update-* patch deploy set set-* unset add-* remove remove-* start stop reset restart resize
    suspend resume enable disable import restore rollback submit cancel move attach-* detach-* upgrade promote* failover clone replace
    apply add destroy undelete execute publish pause cp mv rm rsync

rules:
  - id: strict-git-stash
    message: The stash is shared, and stashing takes other agents' changes out of the work tree.
    instead: Commit your own files to a branch.
    match:
      - git stash $
      - git stash !list|show
    deny: [git stash, git stash -u, git stash pop, git stash push -m wip]
    allow: [git stash list, git stash show -p]

  - id: strict-git-add-all
    message: This stages other agents' changes with yours.
    instead: Name your files.
    match:
      - git add|stage -A|--all
      - git add|stage -u|--update $
      - git add|stage ... .|./|:/|<everything>
    deny: [git add -A, git add ., git add -u]
    allow: [git add main.go, git add -n .]

  - id: strict-git-commit-all
    message: This commits other agents' changes with yours.
    instead: Stage your files by name, then commit.
    match: [git commit -a|--all]
    deny: [git commit -am wip]
    allow: [git commit -m -a, git commit --amend]

  - id: strict-git-no-verify
    message: This skips the repository's hooks.
    instead: Fix what the hook reports.
    match:
      - git commit -n
      - git commit|push|merge --no-verify
      - git commit|push|merge -c=core.hooksPath=*
    deny: [git commit -nm wip, git push --no-verify]
    allow: [git commit -m 'no --no-verify']

  - id: strict-git-rebase
    message: A rebase rewrites the branch under everyone who shares the work tree.
    instead: Merge, or rebase in a work tree of your own.
    match:
      - git rebase !--abort|--show-current-patch
      - git pull -r|--rebase
    deny: [git rebase -i main, git pull --rebase]
    allow: [git rebase --abort, git pull --ff-only]

  - id: strict-git-move-branch
    message: This moves a branch by force.
    instead: Make a new branch.
    match:
      - git branch -f|--force|-M|-C
      - git checkout -B
      - git switch -C|--force-create
      - git update-ref
      - git push --force-with-lease
    deny: [git branch -f main @~3, git checkout -B main, git switch -C main]
    allow: [git switch -c topic]

  - id: strict-docker
    message: The container may be another agent's.
    instead: Read it with docker logs or inspect, or start your own with docker run --rm.
    match:
      - docker stop|kill|rm|exec|restart
      - docker container|compose stop|kill|rm|remove|exec|restart|down
    deny: [docker stop db, docker container rm db, docker compose exec db sh]
    allow: [docker logs db, docker run --rm alpine true]

  - id: strict-gcloud
    message: This changes a shared cloud project.
    instead: Use list or describe, and propose the change to its owner.
    match:
      - gcloud !help|topic ... <gcloud-changing-verb>
      - bq mk|rm|cp|load|update|insert|cancel|truncate|undelete|set-iam-policy|add-iam-policy-binding|remove-iam-policy-binding
      - bq query --destination_table
      - sql:run --client=bq insert|update|delete|merge|create|alter|drop|truncate|grant|revoke
    deny: [gcloud run deploy api, gcloud compute instances stop vm1, bq mk sales, "bq query 'insert into t values (1)'"]
    allow: [gcloud run services list, bq show sales, "bq query 'select 1'"]

  - id: strict-bd-notes
    message: bd --notes replaces the notes that others wrote.
    instead: Use --append-notes, or add a comment.
    match: [bd --notes]
    deny: [bd update bd-12 --notes done]
    allow: [bd update bd-12 --append-notes done]

  - id: strict-scan-home
    message: Scanning the whole home folder is slow and reads what belongs to others.
    instead: Search the project's folder.
    match: ["file:scan --place=home"]
    deny: [find ~ -name '*.pem', grep -r token $HOME, rg token /, du -sh ~/*]
    allow: [rg token, find ~/code/app -name go.mod]
