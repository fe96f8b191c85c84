tools:
  nomad: {one_dash: true, values: -address -region -namespace -token, dry_run: -h}
  nomad alloc: {}
  nomad alloc exec: {runs: 1, remote: true, values: -task -group -namespace}
  consul: {one_dash: true, values: -http-addr -token -datacenter, dry_run: -h}
  vault: {aliases: bao, one_dash: true, values: -address -namespace -mount -format, dry_run: -h -output-curl-string -output-policy}

rules:
  - id: nomad-stop
    message: This stops a job, drains a node or deletes what the cluster stores.
    instead: Preview with nomad job plan, and leave it to an operator.
    match:
      - nomad stop
      - nomad job stop
      - nomad job scale ... 0 $
      - nomad node drain -enable
      - nomad node purge
      - nomad volume|namespace|var|quota delete|deregister|purge
      - nomad acl|node|volume|sentinel * delete
      - nomad system gc
      - nomad server force-leave
      - nomad operator ... restore|remove-peer|remove
      - curl -X|--request=delete ... */v1/job/*
    deny: [nomad job stop -purge api, nomad node drain -enable -yes f4c1, nomad var purge secret/db]
    allow: [nomad job status stop, nomad node drain -disable f4c1]

  - id: consul-delete
    message: This deletes what Consul stores, or takes a member out of the cluster.
    instead: Save a copy with consul kv export or snapshot save, and leave it to an operator.
    match:
      - consul kv|config|namespace|partition|peering|intention delete
      - consul acl * delete
      - consul leave|force-leave
      - curl -X|--request=delete ... */v1/kv/*
      - consul services deregister
      - consul snapshot restore
      - consul operator raft remove-peer
    deny: [consul kv delete -recurse config/, consul leave]
    allow: [consul kv get -recurse delete/, consul snapshot save backup.snap]

  - id: vault-destroy
    message: This deletes secrets, revokes access or seals Vault.
    instead: Write a new version of the secret, and leave removals to an operator.
    match:
      - vault delete
      - vault kv delete|destroy
      - vault kv metadata delete
      - vault secrets|auth|audit disable
      - vault policy|namespace delete
      - vault lease revoke -prefix|-force|-f
      - vault token revoke !-self
      - vault operator seal
      - vault write sys/seal|sys/leases/revoke-*|*/destroy/*
      - vault plugin deregister
      - curl -X|--request=delete ... */v1/secret/*|*/v1/sys/*
      - vault operator raft ... restore|remove-peer
    deny: [vault secrets disable kv, vault kv metadata delete -mount=secret db, vault operator seal, vault lease revoke -prefix aws/]
    allow: [vault kv get secret/delete, vault operator unseal, vault kv undelete -versions=2 secret/db]
