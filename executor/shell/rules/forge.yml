sets:
  forge-routine-path: "*/actions/caches* */issues/*/labels/* */reactions/* */requested_reviewers */assignees *user/starred/*"

tools:
  gh: {values: -R -X -H -f -F -q -t -b -m --repo --method --header --field --raw-field --jq --title --body --visibility --hostname, dry_run: -h}
  glab: {values: -R -X -H -f -F -t -d -m --repo --method --header --field --raw-field --title --description --message --visibility --hostname, dry_run: -h --dry-run}

rules:
  - id: gh-delete
    message: This deletes something on GitHub that can't be restored from a clone.
    instead: Close or archive it in the browser, or leave it to its owner.
    match:
      - gh repo|release|issue|gist|project|secret|variable|ssh-key|gpg-key|run|label|codespace|cs delete|delete-asset|field-delete|remove
      - gh repo deploy-key|autolink delete
      - gh repo sync --force
      - gh repo archive
      - gh api -X|--method=delete !<forge-routine-path>
      - gh api -f|-F|--field|--raw-field=force=true */git/refs/*
      - gh api -f|-F|--field|--raw-field=new_owner=*
      - curl -X|--request=delete ... *api.github.com/*
      - gh api graphql -f|-F|--field|--raw-field=query=*mutation*{*delete*
    deny: [gh repo delete --yes, gh -R acme/shop secret delete TOKEN, gh api --method=DELETE /repos/acme/shop/git/refs/heads/main]
    allow: [gh pr merge 12 --delete-branch, gh api repos/acme/shop, gh cache delete --all]

  - id: gh-publish
    message: What has been public once can't be made secret again.
    instead: Leave a repository's visibility to its owner.
    match:
      - gh|glab repo edit|update --visibility=public
      - gh|glab api -X|--method=patch|put -f|-F|--field|--raw-field=private=false|visibility=public
    deny: [gh repo edit --visibility=public, gh api -X PATCH repos/acme/shop -F private=false]
    allow: [gh repo edit --description public, gh repo list --visibility public]

  - id: glab-delete
    message: This deletes something on GitLab that can't be restored from a clone.
    instead: Close it, or leave it to its owner.
    match:
      - glab repo|project|release|issue|mr|variable|var|ci|pipeline|schedule|ssh-key|deploy-key|securefile|label|milestone delete|del|remove
      - glab repo|project transfer|archive
      - glab token revoke
      - curl -X|--request=delete ... */api/v4/projects/*|*/api/v4/groups/*
      - glab api -X|--method=delete
    deny: [glab release delete v1.0 -y, glab api -XDELETE groups/7]
    allow: [glab mr merge 4 --remove-source-branch, glab ci list]
