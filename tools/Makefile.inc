EXTRA_DIST += tools/demo.sh tools/setup.sh tools/test.sh tools/share/rnicemu.service.in
dist_doc_DATA += tools/share/github-actions.yml
dist_man_MANS += tools/share/rnicemu.1
