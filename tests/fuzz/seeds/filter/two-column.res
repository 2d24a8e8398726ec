# band
wavelength,response
4000,0
4500,0.5
5000 , 0
