EXTRA_DIST += tools/demo.sh tools/setup.sh tools/test.sh tools/share/rnicemu.service.in
dist_doc_DATA += tools/share/github-actions.yml
dist_man_MANS += tools/share/rnicemu.1

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = tools/share/completions/rnicemu

EXTRA_DIST += debian/changelog debian/control debian/rules debian/source/format debian/source/options
