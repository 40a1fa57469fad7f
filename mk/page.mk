# The source of the HTML page, in web/, becomes the bytes of three C strings.

# The modules become one script, which starts in main.js. So each import takes one line, and no two modules may have
# the same name at their top level.
PAGE_MODULES := $(filter-out web/main.js,$(sort $(wildcard web/*.js web/*/*.js))) web/main.js

as_c_string = { od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo 0; } > $@

$(GENERATED)/page.js: $(PAGE_MODULES)
	@mkdir -p $(@D)
	$(call show,GEN,$@)sed '/^import /d; s/^export //' $^ > $@

$(GENERATED)/page.js.inc: $(GENERATED)/page.js
	$(call show,GEN,$@)$(as_c_string)

$(GENERATED)/page.html.inc $(GENERATED)/page.css.inc: $(GENERATED)/%.inc: web/%
	@mkdir -p $(@D)
	$(call show,GEN,$@)$(as_c_string)
