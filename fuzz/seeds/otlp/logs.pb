
ì


service.name
botxv	Ä∫Dı®ç*
body2!
gen_ai.request.model	
gpt-5.52
gen_ai.usage.input_tokensF2
gen_ai.operation.name
chat