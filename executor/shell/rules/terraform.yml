tools:
  terraform: {aliases: tofu opentofu tf tflocal, one_dash: true, values: -var -var-file -target -state -out -replace, dry_run: -h -dry-run}
  terragrunt: {one_dash: true, values: -var -var-file -target -working-dir -terragrunt-working-dir -config -terragrunt-config -log-level, dry_run: -h}
  pulumi: {values: -s -C --stack --cwd --color --replace --target-replace, dry_run: -h --preview-only}

rules:
  - id: terraform-destroy
    message: This destroys infrastructure that the configuration manages.
    instead: Show what would go with plan -destroy or pulumi destroy --preview-only.
    match:
      - terraform|cdktf destroy
      - terraform apply -destroy
      - terraform apply *destroy*
      - terraform|terragrunt ... apply -replace
      - terraform taint
      - pulumi up|update --replace|--target-replace
      - terragrunt ... destroy|destroy-all
      - terragrunt ... apply -destroy
      - terragrunt -- ... apply ... *-destroy
      - pulumi destroy|down|dn
    deny: [tofu -chdir=prod apply --destroy, terragrunt run-all destroy, terragrunt run --all -- apply -destroy, pulumi -C infra destroy -y]
    allow: [terraform plan -destroy -out=destroy, terraform apply tfplan, terragrunt run-all plan -destroy, pulumi destroy --preview-only]

  - id: terraform-lose-state
    message: This removes or overwrites state, which leaves real resources untracked.
    instead: Use a moved or removed block, and keep a copy from state pull.
    match:
      - terraform|terragrunt ... state rm|push
      - terraform|terragrunt workspace delete
      - terraform|terragrunt force-unlock
      - terragrunt backend delete
      - pulumi stack|env rm|remove|import
      - pulumi state delete|remove|rm
    deny: [terraform state rm aws_db_instance.main, terraform workspace delete -force prod, pulumi stack rm prod --force]
    allow: [terraform state show aws_db_instance.main, pulumi stack ls]
