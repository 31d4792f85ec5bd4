// Command generate writes the files of package reference under the folder that it is given.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/tlua/tlua/internal/reference"
)

func main() {
	for path, text := range reference.Files() {
		if err := os.WriteFile(filepath.Join(os.Args[1], path), []byte(text), 0o666); err != nil {
			log.Fatal(err)
		}
	}
}
