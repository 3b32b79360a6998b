
Æ


service.name
botª§
[ÿ÷˜Òi¶3?Æ12345678*step9€ºDõ¨A€ºDõ¨J!
gen_ai.request.model	
gpt-5.5J
gen_ai.usage.input_tokensFJ
gen_ai.operation.name
chatZ	€ºDõ¨e