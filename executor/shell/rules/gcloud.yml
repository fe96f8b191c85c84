sets:
  gcloud-local-group: help topic config auth components meta
  gcloud-other-verb: list describe read get* search create deploy update run execute call publish start stop pause resume ls cat
  gcloud-destroying-verb: delete destroy purge drop bulk-delete request-delete delete-all delete-instances delete-now delete-version restore-backup

tools:
  gcloud:
    values: --project --account --configuration --impersonate-service-account --billing-project --format --filter --verbosity --zone --region --location --name --description --num-nodes --size
    dry_run: -h --dry-run --validate-only
  gcloud compute: {}
  gcloud compute ssh: {runs: 1, joins: true, language: shell, remote: true, text: --command}
  gcloud sql: {language: sql} # for connect
  gcloud spanner: {language: sql, text: --sql --ddl}
  gsutil: {values: -o -h -u -i}
  gsutil rsync: {values: -x -y -j -a, dry_run: -n}
  bq: {values: --project_id --dataset_id --location --format --api --job_id, dry_run: --dry_run}
  bq query: {runs: 0, joins: true, language: mysql, values: -n --max_rows --destination_table --parameter --label}

rules:
  - id: gcloud-delete
    message: This deletes a cloud resource, with any data in it.
    instead: Describe it first, and leave the deletion to its owner.
    match:
      - gcloud !<gcloud-local-group> <gcloud-destroying-verb>
      - gcloud !<gcloud-local-group> ... !<gcloud-other-verb> <gcloud-destroying-verb>
      - gcloud ... services disable
      - gcloud ... kms keys versions disable
      - cbt ... deletetable|deleteallrows|deleteinstance|deletefamily
      - gcloud ... billing ... unlink
      - gcloud ... sql backups restore
    deny: [gcloud beta run services delete api, gcloud kms keys versions destroy 1 --key k, gcloud --project p secrets delete token]
    allow: [gcloud help projects delete, gcloud config configurations delete old, gcloud projects undelete shop]

  - id: gcloud-scale-to-zero
    message: This takes running workloads away.
    instead: Roll the deployment, and leave the rest to an operator.
    match: [gcloud ... resize --num-nodes|--size=0]
    deny: [gcloud compute instance-groups managed resize web --size 0]
    allow: [gcloud compute instance-groups managed resize web --size 4]

  - id: gcloud-delete-objects
    message: This deletes objects or buckets from Cloud Storage.
    instead: List them first, and leave the deletion to the bucket's owner.
    match:
      - gsutil rm|rb|del|delete|remove
      - gsutil rsync -d ... gs://* $
      - gcloud ... storage rm
      - gcloud ... storage rsync --delete-unmatched-destination-objects ... gs://* $
    deny: ["gsutil rb gs://logs", "gsutil -m rsync -dr empty gs://assets", "gcloud storage rm 'gs://logs/**'"]
    allow: ["gsutil rsync -dn . gs://assets", "gsutil cp rm gs://assets"]

  - id: bq-delete
    message: This deletes or overwrites a BigQuery table or dataset.
    instead: Write to a new table, or take a snapshot with bq cp --snapshot first.
    match:
      - bq rm|truncate
      - bq load|query --replace
      - bq cp -f|--force
    deny: [bq --location US rm -r sales, bq load --replace sales.orders orders.csv]
    allow: [bq head sales.orders, bq load sales.orders orders.csv]
