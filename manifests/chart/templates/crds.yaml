{{- /* As templates, unlike those in crds/, they are upgraded with the release. */}}
{{- range $path, $_ := .Files.Glob "files/crd/*.yaml" }}
{{- $crd := $.Files.Get $path }}
{{- if $.Values.crds.keep }}
{{- $crd = replace "\n  annotations:\n" "\n  annotations:\n    helm.sh/resource-policy: keep\n" $crd }}
{{- end }}
{{ trim $crd }}
{{- end }}
