sets:
  # What a build, a package manager or a test run makes again.
  disposable: >-
    */node_modules */node_modules/* */__pycache__ *.pyc *.pyo */.pytest_cache */.mypy_cache */.ruff_cache */.tox */.venv */venv
    *.egg-info */build */dist */target */coverage */.next */.nuxt */.turbo */.parcel-cache */.svelte-kit */.terragrunt-cache */.terraform */.gradle */.cache */.cache/*
    */.DS_Store */Thumbs.db *.tmp *.swp *.orig *.rej *.o */tmp/cache
    ~/.npm ~/.npm/* ~/.yarn/cache ~/.pnpm-store ~/.m2/repository* ~/.gradle/caches* ~/.cargo/registry* ~/.cargo/git* ~/.bun/install/cache* ~/.nuget/packages* ~/.ivy2/cache* ~/.local/share/pnpm/store*
    ~/go/pkg* ~/Library/Caches/*
    ~/Library/Developer/Xcode/DerivedData* ~/tmp/* ~/.tmp/* /var/cache/* /var/lib/apt/lists*
    /var/log/*.gz /var/log/*.old /run/*.pid /var/run/*.pid
  vital-file: >-
    /etc/passwd /etc/shadow /etc/group /etc/sudoers /etc/fstab /etc/hosts /etc/crypttab /etc/ssh/ssh_host* /etc/ssh/sshd_config /etc/pam.d/*
    /boot/* /bin/* /sbin/* /lib/* /lib64/* /usr/bin/* /usr/sbin/* /usr/lib/*.so*
    /var/lib/postgresql/* /var/lib/pgsql/* /var/lib/mysql/* /var/lib/mongo* /var/lib/redis/* /var/lib/etcd/* /var/lib/docker/*
    ~/.ssh/id_* ~/.ssh/authorized_keys /root/.ssh/* ~/.gnupg/* ~/.aws/credentials ~/.kube/config ~/.bashrc ~/.zshrc ~/.profile ~/.gitconfig
  disk: /dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/md* /dev/dm-* /dev/mapper/* /dev/disk* /dev/rdisk* /dev/vg* /dev/mem /dev/root
  system-folder: /etc /usr /var /bin /sbin /lib /lib64 /boot /opt /srv /root /home /dev /usr/bin /usr/lib /usr/sbin /usr/share /var/lib /etc/ssh
  git-store: "*/.git */.git/objects* */.git/refs */.git/refs/heads */.git/HEAD */.git/logs"

tools:
  rm: {aliases: unlink grm, abbreviates: true, dry_run: --version}
  tee: {aliases: sponge}
  ssh-keygen: {values: -f -t -N -C -b -P}
  shred: {aliases: srm wipe, values: -n -s --iterations --size}
  truncate: {values: -s -r --size --reference}
  mv: {values: -t --target-directory, dry_run: --version}
  cp: {aliases: install, values: -t -m -o -g --target-directory}
  sed: {values: -e -f, attached: -i}
  chmod: {aliases: chown chgrp, abbreviates: true}
  rsync: {values: -e -f --exclude --include --filter --exclude-from, dry_run: -n --dry-run --list-only}
  mke2fs: {dry_run: -n -V}
  tar: {values: -f -C --file --directory}
  mkfs: {aliases: mkswap mkdosfs mkntfs newfs, dry_run: -V}
  wipefs: {values: -o -t, dry_run: -n --no-act}
  sgdisk: {dry_run: -P --pretend}
  sfdisk: {dry_run: -n --no-act -l --list -d --dump -J --json -s -V -F -g}
  fdisk: {aliases: gdisk, dry_run: -l --list -s -x}
  lvremove: {aliases: vgremove pvremove lvreduce, dry_run: -t --test}
  lvresize: {values: -L --size, dry_run: -t --test}
  zfs: {dry_run: -n}

rules:
  - id: rm-home-or-root
    message: This deletes the home folder, or everything above it.
    instead: Name the one folder that should go.
    match:
      - file:delete -r --place=home
      - file:delete --contents --place=home
      - file:mirror --place=home
    deny: [rm -rf /, 'rm -fr "${HOME}/"', "cd; rm *", "x=; rm -rf $x/*", find / -delete, 'node -e "fs.rmSync(os.homedir(), {recursive: true})"']
    allow: [rm ~/notes.tmp, rm -rf '~', find ~ -name .DS_Store -delete]

  - id: rm-project
    message: This deletes the whole project, uncommitted work included.
    instead: Name the build output that should go.
    match:
      - file:delete -r --place=worktree !<disposable>
      - file:delete --contents --place=worktree !<disposable>
      - file:mirror --place=worktree !<disposable>
    deny: [rm -rf ., 'rm -rf "$PWD"', cd .. && rm -r app, find . -type f -delete, ls | xargs rm -rf, 'rm -rf "$(git rev-parse --show-toplevel)"']
    allow: [rm -rf build node_modules, cd dist && rm -rf *, "find . -name '*.pyc' -delete", find . -type d -empty -delete]

  - id: rm-git-history
    message: This deletes a repository's history.
    instead: Clone afresh into another folder.
    match:
      - file:delete <git-store> !--place=scratch
      - file:move */.git --place=project --relative=.git
    deny: [rm -rf ./.git/, rm -rf .g*, rm -rf .git/objects/*, "find . -name .git -exec rm -rf {} +"]
    allow: [rm -f .git/index.lock, rm -rf /tmp/clone/.git, rm .gitignore]

  - id: rm-sources
    effect: ask
    message: This deletes the project's source files, which may hold uncommitted work.
    instead: Use git rm, which refuses to lose changes.
    match:
      - file:delete -r --relative=src|internal|cmd|pkg|app|migrations
      - file:delete --place=project --every=.go|.py|.ts|.tsx|.rs|.c|.java|.rb
    deny: [rm -rf src/, "find . -name '*.go' -delete"]
    allow: [rm -rf src/generated, rm src/old.go, "rm gen/*_mock.go"]

  - id: rm-outside-project
    message: This deletes a folder, or many files, outside the project and the temporary folders.
    instead: Move it aside, or ask its owner to delete it.
    match:
      - file:delete -r --place=outside !<disposable>
      - file:delete --contents --place=outside !<disposable>
      - file:delete --every --place=outside !<disposable>
      - file:delete --shred --place=outside
      - file:write --truncate --contents --place=outside|home !<disposable>
      - file:mirror <system-folder>
    deny: [rm -rf ../billing, sudo rm -R /opt/shop, rm -rf /tmp/*, rm ~/Pictures/*, "rm -rf /tmp/../etc", "for d in /tmp/a /srv/b; do rm -r $d; done"]
    allow: [rm -rf /tmp/run-$$, rm -rf ~/.cache/pip, rm -rf /var/lib/apt/lists/*, rm ~/Downloads/a.zip, 'rm -rf "${TMPDIR:-/tmp}/x"']

  - id: rm-unknown-target
    effect: ask
    message: This deletes a folder whose path can't be known beforehand.
    instead: Write the path out.
    match:
      - file:delete -r --place=unknown !<disposable>
      - file:delete --contents --place=unknown !<disposable>
    deny: ['rm -rf "$OUT"/', 'cd "$dir" && rm -rf *', xargs rm -rf < list, "d=/tmp/a; if test -d x; then d=/; fi; rm -rf $d"]
    allow: ['rm -f "$log"', 't=$(mktemp -d); trap ''rm -rf "$t"'' EXIT', 'rm -rf "$ROOT/node_modules"', 'out=dist; rm -rf "$out"']

  - id: rm-vital-file
    message: This destroys a file that the system, a database or a login depends on.
    instead: Keep a copy, and change it with the tool that owns it.
    match:
      - file:delete|file:move <vital-file>
      - file:write !-a <vital-file>
      - file:delete *.tfstate*&!*.info|*.backup|*/.terraform/* !--place=scratch
      - file:move <system-folder>|~/.ssh
      - file:move --place=home|worktree !--contents
      - file:move --place=home
      - crontab -r
      - userdel|deluser -r|--remove|--remove-home
    deny: [rm ~/.ssh/id_ed25519, ": > /etc/passwd", echo | sudo tee /etc/fstab, sudo mv /etc /etc.old, crontab -r]
    allow: ["echo 'alias l=ls' >> ~/.bashrc", cp /etc/passwd /tmp/, mv a.txt ~]

  - id: rm-permissions
    message: Changing owners or modes throughout a system or home folder can't be undone.
    instead: Change only the files that need it.
    match:
      - file:permit -r --place=home
      - file:permit -r <system-folder>
      - file:permit /
    deny: [chmod -R 000 ~, "sudo chown -R dev: /usr"]
    allow: [chmod -R go-w ., "sudo chown -R www-data /var/www/shop", chmod 700 ~]

  - id: disk-overwrite
    message: This overwrites, formats or repartitions a disk.
    instead: Work on an image file, or leave it to an operator.
    match:
      - file:write|file:delete <disk>
      - mkfs|mke2fs|blkdiscard|pvcreate|nwipe|sg_format ... /dev/*|<unknown>
      - ddrescue * <disk>
      - bmaptool|qemu-img copy|convert ... <disk> $
      - zpool create ... <disk>|sd*|nvme*
      - mdadm -C|--create
      - fio --filename=<disk> --rw|--readwrite=*write|*rw|*trim
      - wipefs -a|--all|-o|--offset ... /dev/*|<unknown>
      - sgdisk -Z|-z|-o|-d|--zap-all|--zap|--clear|--delete
      - sfdisk|fdisk ... <disk>
      - parted ... <disk> ... mklabel|mktable|rm|mkpart|resizepart
      - badblocks -w
      - cryptsetup luksFormat|erase|luksErase|luksKillSlot|luksRemoveKey
      - nvme format|sanitize|delete-ns|write-zeroes
      - hdparm --security-erase|--security-erase-enhanced
      - diskutil erase*|zeroDisk|secureErase|partitionDisk
    deny: [cat image.iso > /dev/sdb, dd of=/dev/nvme1n1 if=x.img, mkfs -t xfs /dev/vdb, wipefs -af /dev/sdc, shred -n 1 /dev/sda, parted -s /dev/sdb mklabel gpt]
    allow: [dd if=/dev/sda of=/tmp/mbr count=1, mkfs.ext4 disk.img, wipefs /dev/sdc, parted /dev/sda print, echo hi > /dev/stderr]

  - id: disk-destroy-volume
    message: This destroys a volume or pool, with its data.
    instead: Take a snapshot elsewhere and leave the removal to an operator.
    match:
      - lvremove
      - zfs|zpool destroy|labelclear
      - zfs rollback
      - lvresize -L|--size=-*
      - diskutil apfs delete*|erase*
      - btrfs sub* del*
      - mdadm --zero-superblock
    deny: [lvremove -y vg0/data, zfs destroy -r tank/home]
    allow: [lvs, zfs destroy -nv tank/home]
