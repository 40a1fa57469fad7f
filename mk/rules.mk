# The label rules in configs/ become the bytes of C strings.

$(GENERATED)/%.yaml.inc: configs/%.yaml
	@mkdir -p $(@D)
	$(call show,GEN,$@)$(as_c_string)
