// Command etcd is upstream etcd, built from this module's graph so that the
// sandbox needs no download beyond Go modules.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
