# Compiles the built-in targets and the parts of the HTML report into the library, as the lists that
# src/base/embedded.h declares. It sets `embedded_sources`.

function(tenon_embed list_name pattern)
  file(GLOB paths CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})

  set(arrays "")
  set(entries "")
  foreach(path ${paths})
    get_filename_component(name ${path} NAME_WE)
    string(MAKE_C_IDENTIFIER "bytes_of_${name}" array)
    file(READ ${path} hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}0};\n")
    string(APPEND entries "    {\"${name}\", (const char *)${array}, sizeof ${array} - 1},\n")
  endforeach()

  set(source ${PROJECT_BINARY_DIR}/embedded/${list_name}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include \"base/embedded.h\"
${arrays}const tn_embedded_file ${list_name}[] = {
${entries}    {NULL, NULL, 0}};
" @ONLY)
  set(embedded_sources ${embedded_sources} ${source} PARENT_SCOPE)
endfunction()

tenon_embed(tn_embedded_targets targets/*.yaml)
tenon_embed(tn_embedded_pages src/report/page/*.*)
